// Runs a CUDA kernel's own source on the CPU: blocks one by one, their threads as coroutines.
// Both run in shuffled order, so a missing barrier shows as a wrong result.
#pragma once

#include <ucontext.h>

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <numeric>
#include <random>
#include <utility>
#include <vector>

#define __global__
#define __device__
#define __shared__ static
#define __launch_bounds__(threads)
#define __align__(bytes) __attribute__((aligned(bytes)))

struct dim3 {
  unsigned x, y, z;
  dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};
struct alignas(16) float4 {
  float x, y, z, w;
};
inline dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {

struct Thread {
  ucontext_t context;
  std::vector<char> stack = std::vector<char>(1 << 16);
  bool done;
};
inline ucontext_t scheduler;
inline Thread* running;
inline const std::function<void()>* kernel;
inline std::mt19937 shuffler;

inline void start(Thread& thread) {
  getcontext(&thread.context);
  thread.context.uc_stack = {thread.stack.data(), 0, thread.stack.size()};
  thread.context.uc_link = &scheduler;
  thread.done = false;
  makecontext(&thread.context, +[] { (*kernel)(), running->done = true; }, 0);
}

// Runs a thread up to its next barrier, and says whether it has ended.
inline bool resume(Thread& thread, unsigned index) {
  threadIdx.x = index, running = &thread;
  if (!thread.done) swapcontext(&scheduler, &thread.context);
  running = nullptr;
  return thread.done;
}

inline void run_block(std::vector<unsigned>& order) {
  static std::vector<Thread> threads(1024);
  start(threads[order[0]]);
  if (resume(threads[order[0]], order[0])) {  // no barriers, so no coroutines
    for (size_t i = 1; i < order.size(); ++i) threadIdx.x = order[i], (*kernel)();
    return;
  }
  size_t ended = 0;
  for (size_t i = 1; i < order.size(); ++i) {
    start(threads[order[i]]);
    ended += resume(threads[order[i]], order[i]);
  }
  while (ended == 0) {
    std::shuffle(order.begin(), order.end(), shuffler);
    for (unsigned index : order) ended += resume(threads[index], index);
  }
  if (ended != order.size()) std::abort();  // only some threads reached a barrier
}

inline std::vector<unsigned> shuffled(unsigned count) {
  std::vector<unsigned> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), shuffler);
  return order;
}

inline void run_grid(dim3 grid, dim3 block, const std::function<void()>& body) {
  gridDim = grid, blockDim = block, kernel = &body;
  std::vector<unsigned> threads = shuffled(block.x);
  for (unsigned index : shuffled(grid.x * grid.y * grid.z)) {
    blockIdx = {index % grid.x, index / grid.x % grid.y, index / grid.x / grid.y};
    run_block(threads);
  }
}

}  // namespace emulator

inline void __syncthreads() {
  if (!emulator::running) std::abort();  // another thread of the block ended without it
  swapcontext(&emulator::running->context, &emulator::scheduler);
}
inline void __threadfence() {}
inline float __ldcg(const float* address) { return *address; }
inline unsigned atomicInc(unsigned* address, unsigned last) {
  return std::exchange(*address, *address >= last ? 0 : *address + 1);
}
inline unsigned atomicAdd(unsigned* address, unsigned step) { return (*address += step) - step; }
