// Describes the frames that the GPU is working on. Kernels read this from device memory, so one
// captured graph serves any frame size, address and number of faces.
#pragma once

#include "locate/locate.h"

namespace edgefas {

constexpr int kSlots = 16;

struct Batch {
  int32_t first;           // of all the batch's faces, the first that is not scored yet
  int32_t counts[kSlots];  // the faces in each frame
  Job jobs[kSlots];        // all zero where there is no frame
};

}  // namespace edgefas
