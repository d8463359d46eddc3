// Declares the CUDA kernel that measures the quality of face views.
#pragma once

#include "common/batch.h"
#include "common/gpu.h"
#include "quality/quality.h"

namespace edgefas {

// Measures the faces and views that cut_views_gpu wrote.
void quality_gpu(const Batch* batch, const Face* chosen, int count, const ViewGeometry& geometry,
                 const uint8_t* views, Quality* out, cudaStream_t stream);

}  // namespace edgefas
