// Owns CUDA objects, all in the primary context of the first visible GPU.
// Releasing ignores errors: at exit, or after a fork, the runtime is already gone.
#pragma once

#include <dlfcn.h>

#include <algorithm>
#include <cstdint>

#include "common/gpu.h"

namespace edgefas {

// Makes our context current, and afterwards the one that the program had: another GPU's, or
// pycuda's own. The runtime cannot name a context, so the driver is asked.
class DeviceScope {
 public:
  DeviceScope() {
    static const auto get = driver<int (*)(void**)>("cuCtxGetCurrent");
    if (!get || get(&previous_) != 0) previous_ = nullptr;
    check(cudaSetDevice(0));
  }
  DeviceScope(const DeviceScope&) = delete;
  ~DeviceScope() {
    static const auto set = driver<int (*)(void*)>("cuCtxSetCurrent");
    if (set && previous_) set(previous_);
  }

 private:
  template <class Function>
  static Function driver(const char* name) {
    static void* const library = dlopen("libcuda.so.1", RTLD_LAZY);
    return reinterpret_cast<Function>(library ? dlsym(library, name) : nullptr);
  }
  void* previous_ = nullptr;
};

template <class Handle, cudaError_t (*Release)(Handle)>
class Owned {
 public:
  Owned() = default;
  Owned(const Owned&) = delete;
  ~Owned() {
    if (handle_) Release(handle_);
  }
  Handle get() const { return handle_; }
  uintptr_t address() const { return reinterpret_cast<uintptr_t>(handle_); }

 protected:
  Handle handle_{};
};

// Freeing it waits for the work that may still use it.
struct DeviceMemory : Owned<void*, cudaFree> {
  explicit DeviceMemory(size_t bytes) : size(bytes) {
    if (bytes) check(cudaMalloc(&handle_, bytes));
  }
  size_t size;
};

struct PinnedMemory : Owned<void*, cudaFreeHost> {
  explicit PinnedMemory(size_t bytes) : size(bytes) {
    check(cudaHostAlloc(&handle_, std::max<size_t>(bytes, 1), cudaHostAllocMapped));
  }
  size_t size;
};

// This stream does not wait for the default stream, whose work would also break a capture.
struct Stream : Owned<cudaStream_t, cudaStreamDestroy> {
  Stream() { check(cudaStreamCreateWithFlags(&handle_, cudaStreamNonBlocking)); }
};

struct Event : Owned<cudaEvent_t, cudaEventDestroy> {
  Event() { check(cudaEventCreateWithFlags(&handle_, cudaEventDisableTiming)); }
};

// Serves stream-ordered allocations. It keeps freed memory, so later ones cost no system call.
struct MemoryPool : Owned<cudaMemPool_t, cudaMemPoolDestroy> {
  MemoryPool() {
    cudaMemPoolProps properties{};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location.type = cudaMemLocationTypeDevice;
    check(cudaMemPoolCreate(&handle_, &properties));
    uint64_t keep = 256 << 20;
    check(cudaMemPoolSetAttribute(handle_, cudaMemPoolAttrReleaseThreshold, &keep));
  }
};

// Neither taking nor freeing it waits for the device. The stream must outlive it.
class StreamMemory {
 public:
  StreamMemory(size_t bytes, cudaStream_t stream) : stream_(stream) {
    static const auto* const pool = new MemoryPool;  // never freed: arrays may live until exit
    if (bytes) check(cudaMallocFromPoolAsync(&memory_, bytes, pool->get(), stream));
  }
  StreamMemory(const StreamMemory&) = delete;
  ~StreamMemory() {
    if (!memory_) return;
    try {
      const DeviceScope scope;  // the default stream is that of the current context
      check(cudaFreeAsync(memory_, stream_));
    } catch (const CudaError&) {
    }
  }
  void* get() const { return memory_; }
  uintptr_t address() const { return reinterpret_cast<uintptr_t>(memory_); }

 private:
  cudaStream_t stream_;
  void* memory_ = nullptr;
};

// Records what `enqueue` puts on the stream, for replay. Other threads may use CUDA meanwhile.
struct Graph : Owned<cudaGraphExec_t, cudaGraphExecDestroy> {
  template <class Enqueue>
  Graph(cudaStream_t stream, const Enqueue& enqueue) {
    cudaGraph_t graph = nullptr;
    check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed));
    try {
      enqueue();
    } catch (...) {
      if (cudaStreamEndCapture(stream, &graph) == cudaSuccess) cudaGraphDestroy(graph);
      cudaGetLastError();
      throw;
    }
    check(cudaStreamEndCapture(stream, &graph));
    const cudaError_t status = cudaGraphInstantiateWithFlags(&handle_, graph, 0);
    cudaGraphDestroy(graph);
    check(status);
  }
};

}  // namespace edgefas
