// The part of the CUDA runtime that csrc/ uses, for machines with no GPU.
// It is as unhelpful as CUDA may be: work waits until something synchronises with its stream,
// and new memory is full of NaN.
#pragma once

#include <Python.h>

#include <atomic>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <string>

#include "kernels.h"

enum cudaError_t { cudaSuccess, cudaErrorInvalidValue };
enum cudaStreamCaptureStatus { cudaStreamCaptureStatusNone, cudaStreamCaptureStatusActive };
enum cudaMemoryType { cudaMemoryTypeUnregistered, cudaMemoryTypeHost, cudaMemoryTypeDevice };
enum {
  cudaMemcpyDefault,
  cudaHostAllocMapped,
  cudaStreamNonBlocking,
  cudaEventDisableTiming,
  cudaMemAllocationTypePinned,
  cudaMemLocationTypeDevice,
  cudaMemPoolAttrReleaseThreshold,
  cudaStreamCaptureModeRelaxed
};
using Work = std::deque<std::function<void()>>;
using cudaStream_t = struct StreamTag*;
using cudaEvent_t = cudaStream_t*;
using cudaMemPool_t = struct PoolTag*;
using cudaGraph_t = Work*;
using cudaGraphExec_t = Work*;
struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  cudaStream_t stream;
};
struct cudaMemPoolProps {
  int allocType;
  struct {
    int type;
  } location;
};
struct cudaDeviceProp {
  char name[256];
  int major, minor, integrated;
};
struct cudaPointerAttributes {
  cudaMemoryType type;
  int device;
  void* devicePointer;
};

namespace emulator {

struct Allocation {
  size_t size;
  cudaMemoryType type;
};
// Queued work may call Python, so a thread must not hold the GIL while it waits here.
inline struct Mutex : std::recursive_mutex {
  void lock() {
    if (try_lock()) return;
    PyThreadState* python = PyGILState_Check() ? PyEval_SaveThread() : nullptr;
    std::recursive_mutex::lock();
    if (python) PyEval_RestoreThread(python);
  }
} mutex;
inline std::map<cudaStream_t, Work> queued, captured;
inline std::map<const char*, Allocation> allocations;
inline std::map<std::string, int> calls;  // of those that cost time, by name
inline int working;                       // how deep inside queued work we are

inline cudaMemoryType type_of(const void* address) {
  const std::lock_guard lock(mutex);
  auto found = allocations.upper_bound(static_cast<const char*>(address));
  if (found == allocations.begin()) return cudaMemoryTypeUnregistered;
  --found;
  return address < found->first + found->second.size ? found->second.type
                                                     : cudaMemoryTypeUnregistered;
}

inline void count(const char* name) {
  const std::lock_guard lock(mutex);
  ++calls[name];
}

inline cudaError_t enqueue(cudaStream_t stream, std::function<void()> work) {
  const std::lock_guard lock(mutex);
  (captured.count(stream) ? captured : queued)[stream].push_back(std::move(work));
  return cudaSuccess;
}

inline cudaError_t allocate(void** address, size_t size, cudaMemoryType type) {
  const std::lock_guard lock(mutex);
  if (posix_memalign(address, 256, size)) return cudaErrorInvalidValue;
  allocations[static_cast<char*>(std::memset(*address, 0xff, size))] = {size, type};
  return cudaSuccess;
}

inline void release(void* address) {
  std::memset(address, 0xff, allocations.at(static_cast<char*>(address)).size);
  allocations.erase(static_cast<char*>(address));
  std::free(address);
}

}  // namespace emulator

inline cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  const std::lock_guard lock(emulator::mutex);
  if (emulator::captured.count(stream)) return cudaErrorInvalidValue;
  for (Work& queue = emulator::queued[stream]; !queue.empty();) {
    const auto work = std::move(queue.front());
    queue.pop_front();
    ++emulator::working, work(), --emulator::working;
  }
  return cudaSuccess;
}

inline cudaError_t cudaDeviceSynchronize() {
  const std::lock_guard lock(emulator::mutex);
  for (auto& entry : emulator::queued) cudaStreamSynchronize(entry.first);
  return cudaSuccess;
}

inline cudaError_t cudaFree(void* address) {
  const std::lock_guard lock(emulator::mutex);
  if (emulator::working) return cudaSuccess;  // Python's collector, inside the stand-in engine
  cudaDeviceSynchronize();
  return emulator::release(address), cudaSuccess;
}

inline cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t size, int,
                                   cudaStream_t stream) {
  // Pageable memory is read at once, and written before the call returns.
  if (emulator::type_of(from) == cudaMemoryTypeUnregistered) {
    const std::vector<char> staged(static_cast<const char*>(from),
                                   static_cast<const char*>(from) + size);
    return emulator::enqueue(stream, [=] { std::memcpy(to, staged.data(), size); });
  }
  emulator::enqueue(stream, [=] { std::memcpy(to, from, size); });
  return emulator::type_of(to) == cudaMemoryTypeUnregistered ? cudaStreamSynchronize(stream)
                                                             : cudaSuccess;
}

template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               Arguments... arguments) {
  emulator::count("launch");
  const dim3 grid = config->gridDim, block = config->blockDim;
  if (!grid.x || !grid.y || !grid.z || grid.y > 65535 || block.x > 1024)
    return cudaErrorInvalidValue;
  return emulator::enqueue(config->stream,
                           [=] { emulator::run_grid(grid, block, [&] { kernel(arguments...); }); });
}

inline cudaError_t cudaStreamBeginCapture(cudaStream_t stream, int) {
  const std::lock_guard lock(emulator::mutex);
  emulator::count("capture");
  return emulator::captured[stream], cudaSuccess;
}

inline cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  const std::lock_guard lock(emulator::mutex);
  *status = static_cast<cudaStreamCaptureStatus>(emulator::captured.count(stream));
  return cudaSuccess;
}

// In a graph, the memory is there for every replay.
inline cudaError_t cudaFreeAsync(void* address, cudaStream_t stream) {
  const std::lock_guard lock(emulator::mutex);
  if (emulator::captured.count(stream)) return cudaSuccess;
  return emulator::enqueue(stream, [=] { emulator::release(address); });
}

inline cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  const std::lock_guard lock(emulator::mutex);
  *graph = new Work(std::move(emulator::captured.extract(stream).mapped()));
  return cudaSuccess;
}

inline cudaError_t cudaGraphLaunch(cudaGraphExec_t graph, cudaStream_t stream) {
  for (const auto& work : *graph) emulator::enqueue(stream, work);
  return cudaSuccess;
}

inline cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int) {
  *properties = {"Emulated GPU", 8, 7, std::getenv("EMULATE_INTEGRATED_GPU") != nullptr};
  return cudaSuccess;
}

inline cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, void* address) {
  *attributes = {emulator::type_of(address), 0, address};
  return cudaSuccess;
}

inline cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, int) {
  static std::atomic<uintptr_t> last = 16;
  return *stream = reinterpret_cast<cudaStream_t>(++last), cudaSuccess;
}

// clang-format off
inline cudaError_t cudaMalloc(void** p, size_t n) { return emulator::count("malloc"), emulator::allocate(p, n, cudaMemoryTypeDevice); }
inline cudaError_t cudaHostAlloc(void** p, size_t n, int) { return emulator::allocate(p, n, cudaMemoryTypeHost); }
inline cudaError_t cudaFreeHost(void* p) { return cudaFree(p); }
inline cudaError_t cudaMallocFromPoolAsync(void** p, size_t n, cudaMemPool_t, cudaStream_t) { return emulator::count("malloc_async"), emulator::allocate(p, n, cudaMemoryTypeDevice); }
inline cudaError_t cudaMallocAsync(void** p, size_t n, cudaStream_t s) { return cudaMallocFromPoolAsync(p, n, nullptr, s); }
inline cudaError_t cudaMemsetAsync(void* p, int v, size_t n, cudaStream_t s) { return emulator::count("memset"), emulator::enqueue(s, [=] { std::memset(p, v, n); }); }
inline cudaError_t cudaMemPoolCreate(cudaMemPool_t*, const cudaMemPoolProps*) { return cudaSuccess; }
inline cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t, int, void*) { return cudaSuccess; }
inline cudaError_t cudaMemPoolDestroy(cudaMemPool_t) { return cudaSuccess; }
inline cudaError_t cudaStreamDestroy(cudaStream_t) { return cudaSuccess; }
inline cudaError_t cudaEventCreateWithFlags(cudaEvent_t* e, int) { return *e = new cudaStream_t, cudaSuccess; }
inline cudaError_t cudaEventRecord(cudaEvent_t e, cudaStream_t s) { return *e = s, cudaSuccess; }
inline cudaError_t cudaEventDestroy(cudaEvent_t e) { return delete e, cudaSuccess; }
inline cudaError_t cudaStreamWaitEvent(cudaStream_t, cudaEvent_t e, int) { return cudaStreamSynchronize(*e); }
inline cudaError_t cudaStreamGetId(cudaStream_t s, unsigned long long* id) { return *id = reinterpret_cast<uintptr_t>(s), cudaSuccess; }
inline cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* e, cudaGraph_t g, int) { return *e = new Work(*g), cudaSuccess; }
inline cudaError_t cudaGraphDestroy(cudaGraph_t g) { return delete g, cudaSuccess; }
inline cudaError_t cudaGraphExecDestroy(cudaGraphExec_t g) { return delete g, cudaSuccess; }
inline cudaError_t cudaSetDevice(int) { return cudaSuccess; }
inline cudaError_t cudaRuntimeGetVersion(int* version) { return *version = 13000, cudaSuccess; }
inline cudaError_t cudaDriverGetVersion(int* version) { return *version = 13000, cudaSuccess; }
inline cudaError_t cudaGetLastError() { return cudaSuccess; }
inline const char* cudaGetErrorString(cudaError_t) { return "invalid argument"; }
// clang-format on

// For the tests and the stand-in engine.
#define EMULATOR_API extern "C" __attribute__((used, visibility("default"))) inline

EMULATOR_API void emulator_enqueue(cudaStream_t stream, void (*work)()) {
  emulator::enqueue(stream, work);
}

EMULATOR_API int emulator_calls(const char* name) {
  const std::lock_guard lock(emulator::mutex);
  return emulator::calls[name];
}

EMULATOR_API int emulator_is_capturing(cudaStream_t stream) {
  const std::lock_guard lock(emulator::mutex);
  return emulator::captured.count(stream);
}

EMULATOR_API int emulator_is_allocated(const void* address) {
  return emulator::type_of(address) == cudaMemoryTypeDevice;
}
