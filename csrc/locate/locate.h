// Describes the locator's input, and decodes its output, which has YuNet's layout.
#pragma once

#include <vector>

#include "common/face.h"
#include "resample/resample.h"

namespace edgefas {

constexpr int kMaxLevels = 4;
constexpr int kStrides = 3;  // 8, 16 and 32
constexpr float kMaxOverlap = 0.3f, kMaxInside = 0.8f;

// One scaled copy of the frame, at the left edge of the locator's canvas.
struct Level {
  int32_t top, width, height;
};

// A frame and the levels that it is searched at.
struct Job {
  Frame frame;
  int32_t level_count;
  Level levels[kMaxLevels];

  EDGEFAS_SHARED Window window(const Level& level) const {
    const float across = static_cast<float>(frame.plane.width) / level.width;
    const float down = static_cast<float>(frame.plane.height) / level.height;
    return {0, 0, across, 0, 0, down, 1, 1};
  }
  // The last level that starts at or above this row of the canvas.
  EDGEFAS_SHARED const Level& level_at(int row) const {
    int index = 0;
    while (index + 1 < level_count && levels[index + 1].top <= row) ++index;
    return levels[index];
  }
};

struct LocatorOutput {
  const float *cls[kStrides], *obj[kStrides], *bbox[kStrides], *kps[kStrides];
  int32_t width, height;  // of the canvas, multiples of 32

  EDGEFAS_SHARED int cells(int head) const {
    return (width >> (3 + head)) * (height >> (3 + head));
  }
};

// Tells whether this cell of canvas `slot` holds a face of the job's frame, and writes it out.
EDGEFAS_SHARED bool decode(const LocatorOutput& output, int slot, int head, int cell,
                           const Job& job, float threshold, Face& face) {
  const int64_t at = int64_t{slot} * output.cells(head) + cell;
  const float squared =
      clamp(output.cls[head][at], 0.0f, 1.0f) * clamp(output.obj[head][at], 0.0f, 1.0f);
  if (squared < threshold * threshold) return false;

  const int stride = 8 << head, columns = output.width / stride;
  const int row = cell / columns, column = cell % columns;
  const Level& level = job.level_at(row * stride);
  const Window scale = job.window(level);
  const float step_x = stride * scale.across_x, step_y = stride * scale.down_y;
  const float x = column * step_x, y = (row * stride - level.top) * scale.down_y;
  const float *box = output.bbox[head] + 4 * at, *points = output.kps[head] + 10 * at;
  const float centre_x = x + box[0] * step_x, centre_y = y + box[1] * step_y;
  face.width = expf(box[2]) * step_x;
  face.height = expf(box[3]) * step_y;
  face.x = centre_x - face.width / 2;
  face.y = centre_y - face.height / 2;
  float checksum = face.x + face.y;
  for (int i = 0; i < 10; i += 2) {
    checksum += face.landmarks[i] = x + points[i] * step_x;
    checksum += face.landmarks[i + 1] = y + points[i + 1] * step_y;
  }
  face.score = sqrtf(squared);
  face.frame = static_cast<float>(slot);
  return fabsf(checksum) < INFINITY && face.width >= 1 && face.height >= 1 && centre_x >= 0 &&
         centre_y >= 0 && centre_x < job.frame.plane.width && centre_y < job.frame.plane.height;
}

// INT8 scores often tie, and the winner must not depend on the order of the candidates.
EDGEFAS_SHARED bool outranks(const Face& a, const Face& b) {
  if (a.score != b.score) return a.score > b.score;
  return a.y != b.y ? a.y < b.y : a.x < b.x;
}

// Tells whether `a`, which has the higher score, suppresses `b`. It does if they overlap much, or
// if `b` lies inside it: in a close-up, an eye can look like a face.
EDGEFAS_SHARED bool hides(const Face& a, const Face& b) {
  const float width = fminf(a.x + a.width, b.x + b.width) - fmaxf(a.x, b.x);
  const float height = fminf(a.y + a.height, b.y + b.height) - fmaxf(a.y, b.y);
  const float shared = fmaxf(width, 0) * fmaxf(height, 0);
  const float area = b.width * b.height;
  return shared > kMaxOverlap * (a.width * a.height + area - shared) || shared > kMaxInside * area;
}

// Draws the levels on a BGR canvas, black around them.
void draw_levels_cpu(const Job& job, int width, int height, uint8_t* canvas);
// Returns up to `max_faces` faces, with the highest score first.
std::vector<Face> find_faces_cpu(const LocatorOutput& output, const Job& job, float threshold,
                                 size_t max_faces);

}  // namespace edgefas
