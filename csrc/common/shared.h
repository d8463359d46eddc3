// Defines the macros and helpers that let one header compile for both the CPU and CUDA.
#pragma once

#include <math.h>

#include <cstddef>
#include <cstdint>

#ifdef __CUDACC__
#define EDGEFAS_SHARED __host__ __device__ inline
#else
#define EDGEFAS_SHARED __attribute__((always_inline)) inline
#endif

// Compiles a CPU function twice; the loader picks the copy that this processor can run.
#if defined(__x86_64__) && defined(__GLIBC__)
#define EDGEFAS_VECTORISED __attribute__((target_clones("avx2", "default")))
#else
#define EDGEFAS_VECTORISED
#endif

namespace edgefas {

// NaN gives `low`, so a coordinate that went through here is always safe to index with.
template <class T>
EDGEFAS_SHARED T clamp(T value, T low, T high) {
  return value > low ? (value < high ? value : high) : low;
}

template <class T>
EDGEFAS_SHARED T ceil_div(T value, T divisor) {
  return (value + divisor - 1) / divisor;
}

}  // namespace edgefas
