// Declares the CUDA kernel that cuts the faces' views.
#pragma once

#include "common/batch.h"
#include "common/gpu.h"
#include "views/views.h"

namespace edgefas {

// Takes `count` of the batch's faces from `batch->first` on, out of the (kSlots, max_faces)
// `faces`. Copies them to `chosen` and cuts their (views, count, size, size, 3) pixels. Places left
// over get a face whose frame is -1.
void cut_views_gpu(const Batch* batch, const Face* faces, int max_faces, int count,
                   const ViewGeometry& geometry, Face* chosen, uint8_t* views, cudaStream_t stream);

}  // namespace edgefas
