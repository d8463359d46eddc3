// Measures the quality of a face view on the CPU.
#include <vector>

#include "quality/quality.h"

namespace edgefas {
namespace {

EDGEFAS_VECTORISED void add_view(const uint8_t* view, int size, uint8_t* __restrict lumas,
                                 unsigned long long* totals) {
  for (int i = 0; i < size * size; ++i) lumas[i] = luma_of(view + 3 * i);
  for (int y = kQualityBorder; y < size - kQualityBorder; ++y) {
    int32_t sums[kSums] = {};
    for (int i = y * size + kQualityBorder; i < (y + 1) * size - kQualityBorder; ++i) {
      add_pixel(view + 3 * i, [&](int dx, int dy) { return lumas[i + dy * size + dx]; }, sums);
    }
    for (int sum = 0; sum < kSums; ++sum) totals[sum] += sums[sum];
  }
}

}  // namespace

Quality quality_cpu(const uint8_t* view, const ViewGeometry& geometry, const Face& face,
                    const Plane& plane) {
  std::vector<uint8_t> lumas(geometry.size * geometry.size);
  unsigned long long totals[kSums] = {};
  add_view(view, geometry.size, lumas.data(), totals);
  return summarise(totals, geometry, face, plane);
}

}  // namespace edgefas
