// Cuts the faces' views out of a frame on the CPU.
#include "views/views_cpu.h"

#include "common/parallel.h"

namespace edgefas {

void cut_views_cpu(const Frame& frame, const Face* faces, int64_t count,
                   const ViewGeometry& geometry, uint8_t* views, Quality* qualities, int threads) {
  constexpr float kPixelsPerThread = 400'000;  // fewer do not pay for starting a thread
  const int size = geometry.size;
  float pixels = 4.0f * count * geometry.count * size * size;
  for (int64_t i = 0; i < count; ++i)
    pixels += context_region(faces[i], geometry.context, frame.plane).area();
  threads = static_cast<int>(clamp(pixels / kPixelsPerThread, 1.0f, static_cast<float>(threads)));

  const int64_t tasks = count * geometry.count;
  parallel_for(tasks, threads, [&](int64_t task, int) {
    const int64_t index = tasks - 1 - task, face = index % count;  // the wide views first
    const int view = static_cast<int>(index / count);
    uint8_t* out = views + index * geometry.bytes();
    resample_cpu(frame, view_window(geometry, view, faces[face], frame.plane), size, size, out,
                 3 * size);
    if (view == 0) qualities[face] = quality_cpu(out, geometry, faces[face], frame.plane);
  });
}

}  // namespace edgefas
