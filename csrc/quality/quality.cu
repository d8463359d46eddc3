// Measures the quality of face views on the GPU.
#include "quality/quality_gpu.h"

namespace edgefas {
namespace {

constexpr int kThreads = 1024, kGroup = 32;

// One block measures one face. The sums are integers, so in any order they equal the CPU's.
__global__ void __launch_bounds__(kThreads)
    measure(const Batch* batch, const Face* chosen, ViewGeometry geometry, const uint8_t* views,
            Quality* out) {
  __shared__ int32_t partial[kSums][kThreads];
  __shared__ unsigned long long groups[kSums][kGroup], totals[kSums];
  const Face& face = chosen[blockIdx.x];
  if (face.frame < 0) return;
  const uint8_t* view = views + blockIdx.x * geometry.bytes();
  const int thread = threadIdx.x, size = geometry.size, side = size - 2 * kQualityBorder;

  int32_t sums[kSums] = {};
  for (int i = thread; i < side * side; i += kThreads) {
    const uint8_t* pixel =
        view + 3 * ((i / side + kQualityBorder) * size + i % side + kQualityBorder);
    add_pixel(pixel, [&](int dx, int dy) { return luma_of(pixel + 3 * (dy * size + dx)); }, sums);
  }
  for (int sum = 0; sum < kSums; ++sum) partial[sum][thread] = sums[sum];
  __syncthreads();
  if (thread < kSums * kGroup) {
    unsigned long long total = 0;
    for (int i = thread % kGroup; i < kThreads; i += kGroup) total += partial[thread / kGroup][i];
    groups[thread / kGroup][thread % kGroup] = total;
  }
  __syncthreads();
  if (thread < kSums) {
    totals[thread] = 0;
    for (int i = 0; i < kGroup; ++i) totals[thread] += groups[thread][i];
  }
  __syncthreads();
  if (thread == 0) {
    const Plane& plane = batch->jobs[static_cast<int>(face.frame)].frame.plane;
    out[blockIdx.x] = summarise(totals, geometry, face, plane);
  }
}

}  // namespace

void quality_gpu(const Batch* batch, const Face* chosen, int count, const ViewGeometry& geometry,
                 const uint8_t* views, Quality* out, cudaStream_t stream) {
  launch(measure, count, kThreads, stream, batch, chosen, geometry, views, out);
}

}  // namespace edgefas
