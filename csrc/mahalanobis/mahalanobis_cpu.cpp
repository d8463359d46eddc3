// Computes Mahalanobis distances on the CPU, with vectors of 4, 8 or 16 floats.
#include <algorithm>
#include <cstring>
#include <memory>

#include "common/parallel.h"
#include "mahalanobis/mahalanobis.h"

namespace edgefas {
namespace {

constexpr int kWidth = CpuPanels::kWidth;
constexpr int kMaxRows = 8;
constexpr int64_t kTaskRows = 48;                  // a multiple of every kernel's row count
constexpr int64_t kProductsPerThread = 8'000'000;  // less does not pay for starting a thread

EDGEFAS_SHARED float to_float(float value) { return value; }

// IEEE half precision, without branches so that the loop around it vectorises.
EDGEFAS_SHARED float to_float(uint16_t half) {
  const uint32_t magnitude = half & 0x7fffu;
  const uint32_t not_finite = magnitude >= 0x7c00u ? 0x7f800000u : 0u;
  const uint32_t bits = (uint32_t{half} & 0x8000u) << 16 | magnitude << 13 | not_finite;
  float value;
  std::memcpy(&value, &bits, sizeof value);
  return value * 0x1p112f;
}

struct Task {
  const CpuPanels& gaussians;
  const Features& features;
  int k;
  bool backwards;    // Only a single row may take the panels from the last to the first.
  float* centred;    // kMaxRows x padded, zero past the dimension; then a row for the products
  float* distances;  // (N, K)
};

// The mean is subtracted before the product. Doing it afterwards would lose most of the digits.
template <class T>
EDGEFAS_SHARED void centre(const Task& task, int64_t row, float* __restrict out) {
  const T* feature = static_cast<const T*>(task.features.data) + row * task.features.row_stride;
  const float* mean = task.gaussians.mean(task.k);
  for (int i = 0, end = task.gaussians.dimension; i < end; ++i) {
    out[i] = to_float(feature[i]) - mean[i];
  }
}

// Keeps Rows x 32 sums in registers while a panel streams past.
template <int Lanes, int Rows>
EDGEFAS_SHARED void score_rows(const Task& task, int64_t first) {
  typedef float Vector __attribute__((vector_size(4 * Lanes), aligned(4), may_alias));
  constexpr int kVectors = kWidth / Lanes;
  // Eight independent sums hide the latency of a multiply-add.
  constexpr int kChains = std::max(1, 8 / (Rows * kVectors));
  const int padded = task.gaussians.padded();
  for (int r = 0; r < Rows; ++r) {
    float* out = task.centred + r * padded;
    task.features.half ? centre<uint16_t>(task, first + r, out)
                       : centre<float>(task, first + r, out);
  }
  Vector squares[Rows] = {};
  // A single row's products are kept and squared in order, so the direction changes no bit.
  Vector* products = reinterpret_cast<Vector*>(task.centred + kMaxRows * padded);
  for (int step = 0, panels = task.gaussians.panels(); step < panels; ++step) {
    const int p = Rows == 1 && task.backwards ? panels - 1 - step : step;
    const float* weights = task.gaussians.panel(task.k, p);
    Vector sums[kChains][Rows][kVectors] = {};
    for (int i = 0; i < (p + 1) * kWidth; i += kChains) {
#pragma GCC unroll 8
      for (int c = 0; c < kChains; ++c, weights += kWidth) {
#pragma GCC unroll 8
        for (int v = 0; v < kVectors; ++v) {
          const Vector weight = *reinterpret_cast<const Vector*>(weights + v * Lanes);
#pragma GCC unroll 8
          for (int r = 0; r < Rows; ++r) sums[c][r][v] += weight * task.centred[r * padded + i + c];
        }
      }
    }
#pragma GCC unroll 8
    for (int r = 0; r < Rows; ++r) {
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) {
        Vector whitened = sums[0][r][v];
#pragma GCC unroll 8
        for (int c = 1; c < kChains; ++c) whitened += sums[c][r][v];
        if constexpr (Rows == 1) {
          products[p * kVectors + v] = whitened;
        } else {
          squares[r] += whitened * whitened;
        }
      }
    }
  }
  if constexpr (Rows == 1) {
    for (int i = 0; i < padded / Lanes; ++i) squares[0] += products[i] * products[i];
  }
  for (int r = 0; r < Rows; ++r) {
    float distance = 0;
    for (int lane = 0; lane < Lanes; ++lane) distance += squares[r][lane];
    task.distances[(first + r) * task.gaussians.count + task.k] = distance;
  }
}

template <int Lanes, int Rows>
EDGEFAS_SHARED void score_range(const Task& task, int64_t row, int64_t end) {
  for (; row + Rows <= end; row += Rows) score_rows<Lanes, Rows>(task, row);
  if constexpr (Rows > 1) score_range<Lanes, Rows / 2>(task, row, end);
}

// NEON, or SSE2.
void score_4(const Task& task, int64_t row, int64_t end) { score_range<4, 2>(task, row, end); }

#ifdef __x86_64__
__attribute__((target("avx2,fma"))) void score_8(const Task& task, int64_t row, int64_t end) {
  score_range<8, 3>(task, row, end);
}

__attribute__((target("avx512f"))) void score_16(const Task& task, int64_t row, int64_t end) {
  score_range<16, kMaxRows>(task, row, end);
}
#endif

auto kernel_for([[maybe_unused]] int vector_width) {
#ifdef __x86_64__
  if (vector_width == 16) return score_16;
  if (vector_width == 8) return score_8;
#endif
  return score_4;
}

}  // namespace

std::vector<int> vector_widths() {
  std::vector<int> widths{4};
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) widths.push_back(8);
  if (__builtin_cpu_supports("avx512f")) widths.push_back(16);
#endif
  return widths;
}

void mahalanobis_cpu(const CpuPanels& gaussians, const Features& features, const Scores& out,
                     int threads, int vector_width) {
  const int64_t rows = features.rows, count = gaussians.count;
  const int64_t products = rows * static_cast<int64_t>(gaussians.floats());
  threads = static_cast<int>(clamp<int64_t>(products / kProductsPerThread, 1, threads));
  std::unique_ptr<float[]> own(out.distances ? nullptr : new float[rows * count]);
  float* distances = out.distances ? out.distances : own.get();
  const size_t scratch = size_t{kMaxRows + 1} * gaussians.padded();
  std::vector<float> centred(threads * scratch);

  // One row is bound by reading the factors. Where they outgrow the L2 cache, reading them in the
  // same order each time misses on every line, so each call starts where the last one ended.
  thread_local bool turn = false;
  const bool backwards = rows == 1 && (turn = !turn);

  // Neighbouring tasks share a Gaussian, so its factor stays in the cache.
  const auto kernel = kernel_for(vector_width);
  const int64_t blocks = ceil_div(rows, kTaskRows);
  parallel_for(blocks * count, threads, [&](int64_t index, int worker) {
    const int k = static_cast<int>(backwards ? count - 1 - index : index / blocks);
    const int64_t first = index % blocks * kTaskRows;
    kernel({gaussians, features, k, backwards, &centred[worker * scratch], distances}, first,
           std::min(first + kTaskRows, rows));
  });
  for (int64_t row = 0; row < rows; ++row) {
    write_scores(out, row, gaussians.count, [&](int k) { return distances[row * count + k]; });
  }
}

}  // namespace edgefas
