// Computes where a face's views lie in its frame. View 0 is the face box, view 1 its surroundings.
// Windows are cut off at the frame's edge, never padded: there is no padding to become a cue.
#pragma once

#include "common/face.h"
#include "resample/resample.h"

namespace edgefas {

struct ViewGeometry {
  int32_t size, count;
  float context;  // the side of view 1, in face sizes
  bool align;     // view 0 follows the landmarks, where there are any

  EDGEFAS_SHARED size_t bytes() const { return size_t{3} * size * size; }
};

struct Region {
  float left, top, right, bottom;

  EDGEFAS_SHARED Region(const Face& face, float width, float height, const Plane& plane) {
    const float x = face.x + face.width / 2, y = face.y + face.height / 2;
    const float frame_width = plane.width, frame_height = plane.height;
    left = clamp(x - width / 2, 0.0f, frame_width);
    right = clamp(x + width / 2, left, frame_width);
    top = clamp(y - height / 2, 0.0f, frame_height);
    bottom = clamp(y + height / 2, top, frame_height);
  }
  EDGEFAS_SHARED float area() const { return (right - left) * (bottom - top); }
  EDGEFAS_SHARED Window window(int size) const {
    const float across = (right - left) / size, down = (bottom - top) / size;
    return {left, top, across, 0, 0, down, across, down};
  }
};

EDGEFAS_SHARED Region face_region(const Face& face, const Plane& plane) {
  return {face, face.width, face.height, plane};
}

EDGEFAS_SHARED Region context_region(const Face& face, float context, const Plane& plane) {
  const float side = context * sqrtf(face.width * face.height);
  return {face, side, side, plane};
}

// The least-squares similarity that takes a frontal face's five points to the landmarks.
EDGEFAS_SHARED Window aligned_window(const Face& face, int size) {
  // Shares of the view's side, measured from the points' own centroid.
  const float frontal[10] = {-0.20f, -0.16f, 0.20f, -0.16f, 0, 0.02f, -0.16f, 0.15f, 0.16f, 0.15f};
  const float centroid_y = 0.56f;
  float x = 0, y = 0, a = 0, b = 0, norm = 0;
  for (int i = 0; i < 10; i += 2) x += face.landmarks[i] / 5, y += face.landmarks[i + 1] / 5;
  for (int i = 0; i < 10; i += 2) {
    const float dx = face.landmarks[i] - x, dy = face.landmarks[i + 1] - y;
    a += frontal[i] * dx + frontal[i + 1] * dy;
    b += frontal[i] * dy - frontal[i + 1] * dx;
    norm += frontal[i] * frontal[i] + frontal[i + 1] * frontal[i + 1];
  }
  a /= norm, b /= norm;
  const float step = sqrtf(a * a + b * b) / size;
  x -= a / 2 - b * centroid_y, y -= b / 2 + a * centroid_y;
  return {x, y, a / size, b / size, -b / size, a / size, step, step};
}

EDGEFAS_SHARED Window view_window(const ViewGeometry& geometry, int view, const Face& face,
                                  const Plane& plane) {
  if (view == 1) return context_region(face, geometry.context, plane).window(geometry.size);
  const bool has_landmarks = face.landmarks[0] == face.landmarks[0];
  if (geometry.align && has_landmarks) return aligned_window(face, geometry.size);
  return face_region(face, plane).window(geometry.size);
}

}  // namespace edgefas
