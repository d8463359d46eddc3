#pragma once

#include "common/gpu.h"
#include "mahalanobis/mahalanobis.h"

namespace edgefas {

using GpuPanels = Panels<64>;

size_t mahalanobis_workspace(const GpuPanels& gaussians, int64_t rows);  // in bytes
void mahalanobis_gpu(const GpuPanels& gaussians, const Features& features, const Scores& out,
                     void* workspace, cudaStream_t stream);

}  // namespace edgefas
