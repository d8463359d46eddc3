// One launch centres, whitens, squares, sums and takes the minimum. A block handles one panel of
// one Gaussian for one tile of rows, so even a single face spreads over many multiprocessors.
// A tile's last block adds the shares up in a fixed order: results repeat exactly. It also sets
// the tile's part of the workspace back to zero, so that no launch needs a memset before it.
#include <cuda_fp16.h>

#include "mahalanobis/mahalanobis_gpu.h"

namespace edgefas {
namespace {

constexpr int kWidth = GpuPanels::kWidth;
constexpr int kFewRows = 4, kFewThreads = 512;
constexpr int kTileThreads = 128, kDepth = 16;

struct Problem {
  GpuPanels gaussians;
  Features features;
  Scores out;
  unsigned* arrived;  // for each tile, the blocks that have finished
  float* shares;      // (N, K, panels)

  // Moves the pointers from view 0 to this block's view.
  template <class T>
  __device__ Problem for_this_block() const {
    const int64_t view = blockIdx.y, rows = view * features.rows;
    Problem moved = *this;
    moved.gaussians.data += view * gaussians.floats();
    moved.features.data = static_cast<const T*>(features.data) + rows * features.row_stride;
    moved.out.confidence += rows, moved.out.nearest += rows;
    if (out.distances) moved.out.distances += rows * gaussians.count;
    moved.arrived += view * (gridDim.x / (gaussians.count * gaussians.panels()));
    moved.shares += rows * gaussians.count * gaussians.panels();
    return moved;
  }
};

struct Place {
  int64_t tile, first_row;
  int k, panel;

  __device__ Place(const GpuPanels& gaussians, int tile_rows) {
    const unsigned panels = gaussians.panels(), per_tile = panels * gaussians.count;
    tile = blockIdx.x / per_tile;
    first_row = tile * tile_rows;
    k = blockIdx.x % per_tile / panels;
    panel = panels - 1 - blockIdx.x % panels;  // the longest starts first
  }
};

__device__ inline float to_float(float value) { return value; }
__device__ inline float to_float(__half value) { return __half2float(value); }

template <class T>
__device__ inline float centred(const Problem& problem, const float* mean, int64_t row, int i) {
  if (row >= problem.features.rows || i >= problem.gaussians.dimension) return 0;
  const T* features = static_cast<const T*>(problem.features.data);
  return to_float(features[row * problem.features.row_stride + i]) - mean[i];
}

// Stores this block's partial sums, one from each row's thread. A tile's last block adds them up.
__device__ inline void finish(const Problem& problem, const Place& place, int tile_rows,
                              float share) {
  __shared__ bool is_last;
  const int count = problem.gaussians.count, panels = problem.gaussians.panels();
  const int rows = clamp<int64_t>(problem.features.rows - place.first_row, 0, tile_rows);
  const int thread = threadIdx.x;
  float* shares = problem.shares + place.first_row * count * panels;
  if (thread < rows) shares[(thread * count + place.k) * panels + place.panel] = share;
  __threadfence();
  __syncthreads();
  const unsigned last = count * panels - 1;  // after which atomicInc wraps to zero
  if (thread == 0) is_last = atomicInc(problem.arrived + place.tile, last) == last;
  __syncthreads();
  if (!is_last) return;

  __threadfence();
  for (int pair = thread; pair < rows * count; pair += blockDim.x) {
    float sum = 0;
    for (int p = 0; p < panels; ++p) sum += __ldcg(shares + pair * panels + p);  // skips L1
    shares[pair * panels] = sum;
    for (int p = 1; p < panels; ++p) shares[pair * panels + p] = 0;
  }
  __syncthreads();
  if (thread < rows) {
    write_scores(problem.out, place.first_row + thread, count,
                 [&](int k) { return shares[(thread * count + k) * panels]; });
    for (int k = 0; k < count; ++k) shares[(thread * count + k) * panels] = 0;
  }
}

// With a few rows only latency matters, so 32 groups of threads read slices of the panel at once.
template <class T>
__global__ void __launch_bounds__(kFewThreads) few_rows(Problem first) {
  const Problem problem = first.for_this_block<T>();
  constexpr int kQuads = kWidth / 4, kSlices = kFewThreads / kQuads;
  __shared__ float partial[kSlices][kFewRows][kWidth];
  __shared__ float squares[kFewRows][kWidth + 1];
  const Place place(problem.gaussians, kFewRows);
  const float* mean = problem.gaussians.mean(place.k);
  const auto* weights =
      reinterpret_cast<const float4*>(problem.gaussians.panel(place.k, place.panel));
  const int thread = threadIdx.x, quad = thread % kQuads, slice = thread / kQuads;

  float sums[kFewRows][4] = {};
#pragma unroll 4
  for (int i = slice; i < (place.panel + 1) * kWidth; i += kSlices) {
    const float4 w = weights[i * kQuads + quad];
#pragma unroll
    for (int r = 0; r < kFewRows; ++r) {
      const float x = centred<T>(problem, mean, place.first_row + r, i);
      sums[r][0] += w.x * x, sums[r][1] += w.y * x, sums[r][2] += w.z * x, sums[r][3] += w.w * x;
    }
  }
#pragma unroll
  for (int r = 0; r < kFewRows; ++r) {
#pragma unroll
    for (int c = 0; c < 4; ++c) partial[slice][r][4 * quad + c] = sums[r][c];
  }
  __syncthreads();
  if (thread < kFewRows * kWidth) {
    float whitened = 0;
    for (int s = 0; s < kSlices; ++s) whitened += partial[s][thread / kWidth][thread % kWidth];
    squares[thread / kWidth][thread % kWidth] = whitened * whitened;
  }
  __syncthreads();
  float share = 0;
  if (thread < kFewRows) {
    for (int c = 0; c < kWidth; ++c) share += squares[thread][c];
  }
  finish(problem, place, kFewRows, share);
}

// For many rows, a matrix product with Rows x 8 sums in each thread's registers. The next 16
// columns are fetched while these are multiplied.
template <class T, int Rows>
__global__ void __launch_bounds__(kTileThreads) many_rows(Problem first) {
  const Problem problem = first.for_this_block<T>();
  constexpr int kTileRows = 16 * Rows, kQuads = kWidth / 4;
  constexpr int kRowStep = kTileThreads / kDepth, kFetches = kTileRows / kRowStep;
  __shared__ __align__(16) float inputs[kDepth][kTileRows + 4];
  __shared__ float4 factor[kDepth * kQuads];
  __shared__ float squares[kTileRows][9];
  const Place place(problem.gaussians, kTileRows);
  const float* mean = problem.gaussians.mean(place.k);
  const auto* weights =
      reinterpret_cast<const float4*>(problem.gaussians.panel(place.k, place.panel));
  const int thread = threadIdx.x, across = thread % 8, down = thread / 8;
  const int fetch_column = thread % kDepth, fetch_row = thread / kDepth;

  float next_inputs[kFetches];
  float4 next_factor[2];
  const auto fetch = [&](int start) {
#pragma unroll
    for (int j = 0; j < kFetches; ++j) {
      const int64_t row = place.first_row + fetch_row + j * kRowStep;
      next_inputs[j] = centred<T>(problem, mean, row, start + fetch_column);
    }
    next_factor[0] = weights[start * kQuads + thread];
    next_factor[1] = weights[start * kQuads + thread + kTileThreads];
  };

  float sums[Rows][8] = {};
  const int end = (place.panel + 1) * kWidth;
  fetch(0);
  for (int start = 0; start < end; start += kDepth) {
#pragma unroll
    for (int j = 0; j < kFetches; ++j) {
      inputs[fetch_column][fetch_row + j * kRowStep] = next_inputs[j];
    }
    factor[thread] = next_factor[0], factor[thread + kTileThreads] = next_factor[1];
    __syncthreads();
    if (start + kDepth < end) fetch(start + kDepth);
#pragma unroll
    for (int i = 0; i < kDepth; ++i) {
      const float4 a = factor[i * kQuads + across], b = factor[i * kQuads + across + 8];
      const float w[8] = {a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w};
#pragma unroll
      for (int r = 0; r < Rows; ++r) {
        const float x = inputs[i][down * Rows + r];
#pragma unroll
        for (int c = 0; c < 8; ++c) sums[r][c] += w[c] * x;
      }
    }
    __syncthreads();
  }
#pragma unroll
  for (int r = 0; r < Rows; ++r) {
    float sum = 0;
#pragma unroll
    for (int c = 0; c < 8; ++c) sum += sums[r][c] * sums[r][c];
    squares[down * Rows + r][across] = sum;
  }
  __syncthreads();
  float share = 0;
  if (thread < kTileRows) {
    for (int c = 0; c < 8; ++c) share += squares[thread][c];
  }
  finish(problem, place, kTileRows, share);
}

// Larger tiles reuse more; smaller ones keep every multiprocessor busy.
int tile_rows_for(int64_t rows) { return rows <= 64 ? kFewRows : rows <= 1024 ? 32 : 128; }

int64_t tiles_for(int64_t rows) { return ceil_div<int64_t>(rows, tile_rows_for(rows)); }

template <class T>
void launch_for(const Problem& problem, dim3 blocks, cudaStream_t stream) {
  const int tile_rows = tile_rows_for(problem.features.rows);
  if (tile_rows == kFewRows) return launch(few_rows<T>, blocks, kFewThreads, stream, problem);
  launch(tile_rows == 32 ? many_rows<T, 2> : many_rows<T, 8>, blocks, kTileThreads, stream,
         problem);
}

}  // namespace

size_t mahalanobis_workspace(const GpuPanels& gaussians, int views, int64_t rows) {
  return sizeof(float) * views * (tiles_for(rows) + rows * gaussians.count * gaussians.panels());
}

void mahalanobis_gpu(const GpuPanels& gaussians, int views, const Features& features,
                     const Scores& out, void* workspace, cudaStream_t stream) {
  if (features.rows == 0) return;
  const int64_t tiles = tiles_for(features.rows);
  const int64_t blocks = tiles * gaussians.count * gaussians.panels();
  if (blocks > INT32_MAX) throw CudaError("too many rows for one call; split the batch");
  auto* arrived = static_cast<unsigned*>(workspace);
  float* shares = static_cast<float*>(workspace) + views * tiles;
  const Problem problem{gaussians, features, out, arrived, shares};
  const dim3 grid(blocks, views);
  features.half ? launch_for<__half>(problem, grid, stream)
                : launch_for<float>(problem, grid, stream);
}

}  // namespace edgefas
