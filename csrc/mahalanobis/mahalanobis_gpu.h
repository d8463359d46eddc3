// Declares the CUDA kernel for Mahalanobis distances.
#pragma once

#include "common/gpu.h"
#include "mahalanobis/mahalanobis.h"

namespace edgefas {

using GpuPanels = Panels<64>;

// Each of the `views` has its own Gaussians, features and scores. The arguments describe view 0,
// and those of the next view follow directly in memory.
// The workspace must hold zeros. A launch leaves it so, and so it is cleared only once.
size_t mahalanobis_workspace(const GpuPanels& gaussians, int views, int64_t rows);  // in bytes
void mahalanobis_gpu(const GpuPanels& gaussians, int views, const Features& features,
                     const Scores& out, void* workspace, cudaStream_t stream);

}  // namespace edgefas
