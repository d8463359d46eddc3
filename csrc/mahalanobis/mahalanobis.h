// Computes squared Mahalanobis distances |W (z - mean)|^2, where W is lower triangular.
#pragma once

#include <cfloat>
#include <vector>

#include "common/shared.h"

namespace edgefas {

// The K factors, cut into panels of `Width` rows. A panel is stored column by column and ends at
// the diagonal, so a kernel reads it in order and skips the zero half.
template <int Width>
struct Panels {
  static constexpr int kWidth = Width;
  const float* data;
  int count, dimension;

  EDGEFAS_SHARED int panels() const { return ceil_div(dimension, Width); }
  EDGEFAS_SHARED int padded() const { return panels() * Width; }
  EDGEFAS_SHARED static size_t start(size_t panel) {
    return panel * (panel + 1) / 2 * Width * Width;
  }
  EDGEFAS_SHARED size_t stride() const { return padded() + start(panels()); }
  EDGEFAS_SHARED size_t floats() const { return count * stride(); }
  EDGEFAS_SHARED const float* mean(int k) const { return data + k * stride(); }
  EDGEFAS_SHARED const float* panel(int k, int p) const { return mean(k) + padded() + start(p); }

  // Fills `floats()` zeroed floats from (K, D) means and (K, D, D) factors.
  void pack(const float* means, const float* factors, float* out) const {
    for (int k = 0; k < count; ++k, out += stride()) {
      for (int row = 0; row < dimension; ++row, factors += dimension) {
        out[row] = *means++;
        float* target = out + padded() + start(row / Width) + row % Width;
        for (int column = 0; column <= row; ++column) target[column * Width] = factors[column];
      }
    }
  }
};

struct Features {
  const void* data;
  bool half;
  int64_t rows, row_stride;  // in elements
};

struct Scores {
  float* confidence;
  int32_t* nearest;
  float* distances;  // (N, K), or null
};

// Writes one row's results. NaN and overflow become the largest finite distance. If all of a row's
// distances do, its nearest Gaussian is -1.
template <class Distance>
EDGEFAS_SHARED void write_scores(const Scores& out, int64_t row, int count, Distance distance_to) {
  float smallest = FLT_MAX;
  int nearest = -1;
  for (int k = 0; k < count; ++k) {
    const float sum = distance_to(k);
    const float distance = sum < FLT_MAX ? sum : FLT_MAX;
    if (out.distances) out.distances[row * count + k] = distance;
    if (distance < smallest) smallest = distance, nearest = k;
  }
  out.confidence[row] = -smallest;
  out.nearest[row] = nearest;
}

using CpuPanels = Panels<32>;

// The vector widths, in floats, that this processor can run; the widest is last.
std::vector<int> vector_widths();
void mahalanobis_cpu(const CpuPanels& gaussians, const Features& features, const Scores& out,
                     int threads, int vector_width);

}  // namespace edgefas
