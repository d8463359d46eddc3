// Draws the locator's canvas and decodes its outputs on the CPU.
#include <algorithm>
#include <cstring>

#include "locate/locate.h"

namespace edgefas {

void draw_levels_cpu(const Job& job, int width, int height, uint8_t* canvas) {
  const int64_t stride = 3 * int64_t{width};
  for (int row = 0; row < height; ++row) {
    const Level& level = job.level_at(row);
    const int drawn = row >= level.top && row < level.top + level.height ? level.width : 0;
    std::memset(canvas + row * stride + 3 * drawn, 0, 3 * (width - drawn));
  }
  for (int index = 0; index < job.level_count; ++index) {
    const Level& level = job.levels[index];
    resample_cpu(job.frame, job.window(level), level.width, level.height,
                 canvas + level.top * stride, stride);
  }
}

std::vector<Face> find_faces_cpu(const LocatorOutput& output, const Job& job, float threshold,
                                 size_t max_faces) {
  std::vector<Face> candidates, kept;
  for (int head = 0; head < kStrides; ++head) {
    for (int cell = 0, cells = output.cells(head); cell < cells; ++cell) {
      Face face;
      if (decode(output, 0, head, cell, job, threshold, face)) candidates.push_back(face);
    }
  }
  std::sort(candidates.begin(), candidates.end(),
            [](const Face& a, const Face& b) { return outranks(a, b); });
  for (const Face& face : candidates) {
    if (kept.size() == max_faces) break;
    const auto in_front = [&](const Face& better) { return hides(better, face); };
    if (std::none_of(kept.begin(), kept.end(), in_front)) kept.push_back(face);
  }
  return kept;
}

}  // namespace edgefas
