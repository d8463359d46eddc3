// Defines a face as the kernels and Python exchange it.
#pragma once

#include "common/shared.h"

namespace edgefas {

// One row of the (N, 16) float arrays that Python sees. Coordinates are frame pixels.
struct Face {
  float x, y, width, height;
  float landmarks[10];  // NaN for a caller's own box
  float score;
  float frame;  // its frame's place in the batch
};
constexpr int kFaceFloats = sizeof(Face) / sizeof(float);

}  // namespace edgefas
