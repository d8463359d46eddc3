// Allocates float arrays that suit vector loads.
#pragma once

#include <sys/mman.h>

#include <cstdlib>
#include <cstring>
#include <memory>
#include <new>

#include "common/shared.h"

namespace edgefas {

struct Free {
  void operator()(void* memory) const { std::free(memory); }
};
using AlignedFloats = std::unique_ptr<float[], Free>;

// Returns zeros that are aligned to a cache line, since a vector load across two lines costs
// double. A large block asks for huge pages, because scattered small pages evict one another from
// the L2 cache before it is full.
inline AlignedFloats aligned_floats(size_t count) {
  constexpr size_t kLine = 64, kHugePage = 2 << 20;
  const size_t alignment = count * sizeof(float) > kHugePage / 8 ? kHugePage : kLine;
  const size_t bytes = ceil_div(count * sizeof(float), alignment) * alignment;
  AlignedFloats memory(static_cast<float*>(std::aligned_alloc(alignment, bytes)));
  if (!memory) throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
  if (alignment == kHugePage) madvise(memory.get(), bytes, MADV_HUGEPAGE);
#endif
  std::memset(memory.get(), 0, count * sizeof(float));
  return memory;
}

}  // namespace edgefas
