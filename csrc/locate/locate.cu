// Draws the locator's canvases and decodes its outputs on the GPU.
#include "locate/locate_gpu.h"

namespace edgefas {
namespace {

constexpr int kThreads = 256, kSuppressThreads = 128;

EDGEFAS_SHARED int all_cells(const LocatorOutput& output) {
  return output.cells(0) + output.cells(1) + output.cells(2);
}

__global__ void draw_levels(const Batch* batch, int width, int height, uint8_t* canvases) {
  const int pixel = blockIdx.x * kThreads + threadIdx.x, slot = blockIdx.y;
  if (pixel >= width * height) return;
  const Job& job = batch->jobs[slot];
  const Level& level = job.level_at(pixel / width);
  const int u = pixel % width, v = pixel / width - level.top;
  const bool drawn = u < level.width && v >= 0 && v < level.height;
  store(drawn ? sample_bgr(job.frame, job.window(level), u, v) : 0,
        canvases + 3 * (int64_t{slot} * width * height + pixel));
}

__global__ void collect(LocatorOutput output, const Batch* batch, float threshold, unsigned* found,
                        Face* candidates) {
  const int slot = blockIdx.y;
  const Job& job = batch->jobs[slot];
  int cell = blockIdx.x * kThreads + threadIdx.x, head = 0;
  for (; head < kStrides && cell >= output.cells(head); ++head) cell -= output.cells(head);
  Face face;
  if (head < kStrides && job.level_count &&
      decode(output, slot, head, cell, job, threshold, face)) {
    candidates[int64_t{slot} * all_cells(output) + atomicAdd(found + slot, 1u)] = face;
  }
}

// Greedy non-maximum suppression, with one block for each frame. Each round removes the candidates
// that the last kept face suppresses, and keeps the best of the rest.
__global__ void suppress(Batch* batch, const unsigned* found, Face* candidates, int cells,
                         int max_faces, Face* faces) {
  __shared__ int best[kSuppressThreads];
  __shared__ Face winner;
  const int slot = blockIdx.x, thread = threadIdx.x, count = found[slot];
  candidates += int64_t{slot} * cells;
  const auto better = [&](int a, int b) {
    return b < 0 || (a >= 0 && outranks(candidates[a], candidates[b])) ? a : b;
  };
  int kept = 0;
  for (; kept < max_faces; ++kept) {
    int mine = -1;
    for (int i = thread; i < count; i += kSuppressThreads) {
      if (kept && hides(winner, candidates[i])) candidates[i].score = -1;
      if (candidates[i].score >= 0) mine = better(i, mine);
    }
    best[thread] = mine;
    __syncthreads();
    for (int half = kSuppressThreads / 2; half; half /= 2) {
      if (thread < half) best[thread] = better(best[thread], best[thread + half]);
      __syncthreads();
    }
    if (best[0] < 0) break;
    if (thread == 0) {
      faces[slot * max_faces + kept] = winner = candidates[best[0]];
      candidates[best[0]].score = -1;
    }
    __syncthreads();
  }
  if (thread == 0) batch->counts[slot] = kept;
}

}  // namespace

void draw_levels_gpu(const Batch* batch, int slots, int width, int height, uint8_t* canvases,
                     cudaStream_t stream) {
  const dim3 blocks(ceil_div(width * height, kThreads), slots);
  launch(draw_levels, blocks, kThreads, stream, batch, width, height, canvases);
}

size_t find_faces_workspace(const LocatorOutput& output, int slots) {
  return kSlots * sizeof(unsigned) + sizeof(Face) * slots * all_cells(output);
}

void find_faces_gpu(const LocatorOutput& output, Batch* batch, int slots, float threshold,
                    int max_faces, Face* faces, void* workspace, cudaStream_t stream) {
  auto* found = static_cast<unsigned*>(workspace);
  auto* candidates = reinterpret_cast<Face*>(found + kSlots);
  const int cells = all_cells(output);
  check(cudaMemsetAsync(found, 0, kSlots * sizeof(unsigned), stream));
  const dim3 blocks(ceil_div(cells, kThreads), slots);
  launch(collect, blocks, kThreads, stream, output, batch, threshold, found, candidates);
  launch(suppress, slots, kSuppressThreads, stream, batch, found, candidates, cells, max_faces,
         faces);
}

}  // namespace edgefas
