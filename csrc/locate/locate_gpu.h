// Declares the CUDA kernels that run before and after the locator's network.
#pragma once

#include "common/batch.h"
#include "common/gpu.h"

namespace edgefas {

// Draws each slot's levels on its BGR canvas, black around them.
void draw_levels_gpu(const Batch* batch, int slots, int width, int height, uint8_t* canvases,
                     cudaStream_t stream);

size_t find_faces_workspace(const LocatorOutput& output, int slots);  // in bytes
// Writes each slot's best faces to its row of the (kSlots, max_faces) `faces`, and the batch's
// counts.
void find_faces_gpu(const LocatorOutput& output, Batch* batch, int slots, float threshold,
                    int max_faces, Face* faces, void* workspace, cudaStream_t stream);

}  // namespace edgefas
