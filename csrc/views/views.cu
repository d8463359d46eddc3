// Cuts the faces' views out of their frames on the GPU.
#include "views/views_gpu.h"

namespace edgefas {
namespace {

constexpr int kThreads = 256;

__global__ void cut_views(const Batch* batch, const Face* faces, int max_faces,
                          ViewGeometry geometry, Face* chosen, uint8_t* views) {
  const int pixel = blockIdx.x * kThreads + threadIdx.x, place = blockIdx.y, view = blockIdx.z;
  const int size = geometry.size;
  if (pixel >= size * size) return;
  int slot = 0, index = batch->first + place;
  for (; slot < kSlots && index >= batch->counts[slot]; ++slot) index -= batch->counts[slot];

  Face face{};
  face.frame = -1;
  Pixel value = 0;
  if (slot < kSlots) {
    face = faces[slot * max_faces + index];
    face.frame = slot;
    const Frame& frame = batch->jobs[slot].frame;
    const Window window = view_window(geometry, view, face, frame.plane);
    value = sample_bgr(frame, window, pixel % size, pixel / size);
  }
  store(value, views + (view * gridDim.y + place) * geometry.bytes() + 3 * pixel);
  if (pixel == 0 && view == 0) chosen[place] = face;
}

}  // namespace

void cut_views_gpu(const Batch* batch, const Face* faces, int max_faces, int count,
                   const ViewGeometry& geometry, Face* chosen, uint8_t* views,
                   cudaStream_t stream) {
  const dim3 blocks(ceil_div(geometry.size * geometry.size, kThreads), count, geometry.count);
  launch(cut_views, blocks, kThreads, stream, batch, faces, max_faces, geometry, chosen, views);
}

}  // namespace edgefas
