// Defines edgefas._cuda, the Python module of the CUDA kernels.
// Device memory and streams are passed as integers; edgefas.gpu checks them and keeps them alive.
#include <cstring>
#include <map>
#include <memory>
#include <mutex>

#include "bindings/arguments.h"
#include "common/gpu_resources.h"
#include "locate/locate_gpu.h"
#include "mahalanobis/mahalanobis_gpu.h"
#include "quality/quality_gpu.h"
#include "views/views_gpu.h"

namespace edgefas {
namespace {

using Address = uintptr_t;
using Triple = std::array<py::ssize_t, 3>;
using OnDevice = py::call_guard<DeviceScope>;
using Unlocked = py::call_guard<py::gil_scoped_release, DeviceScope>;

template <class T = void>
T* at(Address address) {
  return reinterpret_cast<T*>(address);
}

cudaStream_t on(Address stream) { return reinterpret_cast<cudaStream_t>(stream); }

// Keeps zeroed memory for each stream, since launches on different streams may overlap.
class Workspaces {
 public:
  // Allocates only when a stream needs more than it has ever needed.
  void* get(cudaStream_t stream, size_t bytes) {
    unsigned long long id = 0;  // A later stream may get the same address, but not the same id.
    check(cudaStreamGetId(stream, &id));
    if (kept_.size() >= kMaxStreams && !kept_.count(id)) kept_.clear();
    std::unique_ptr<DeviceMemory>& memory = kept_[id];
    if (!memory || memory->size < bytes) {
      auto larger = std::make_unique<DeviceMemory>(bytes + bytes / 2);
      check(cudaMemsetAsync(larger->get(), 0, larger->size, stream));
      memory = std::move(larger);
    }
    return memory->get();
  }

 private:
  static constexpr size_t kMaxStreams = 128;
  std::map<unsigned long long, std::unique_ptr<DeviceMemory>> kept_;
};

class Mahalanobis {
 public:
  // The Gaussians of all `views`, one view's after another's.
  Mahalanobis(const Floats& means, const Floats& factors, int views)
      : views_(views),
        panels_(shape_of<GpuPanels>(means, factors)),
        memory_(panels_.floats() * sizeof(float)) {
    require(views > 0 && panels_.count % views == 0, "each view needs as many Gaussians");
    std::vector<float> packed(panels_.floats());
    panels_.pack(means.data(), factors.data(), packed.data());
    const Stream stream;
    check(cudaMemcpyAsync(memory_.get(), packed.data(), memory_.size, cudaMemcpyDefault,
                          stream.get()));
    check(cudaStreamSynchronize(stream.get()));
    panels_.data = static_cast<const float*>(memory_.get());
    panels_.count /= views;
  }

  size_t workspace(int64_t rows) const { return mahalanobis_workspace(panels_, views_, rows); }

  // `rows` are those of one view. `given` is a zeroed workspace, or 0 for the stream's own.
  void score(Address features, bool half, int64_t rows, int64_t row_stride, Address confidence,
             Address nearest, Address distances, Address given, Address stream) {
    if (rows == 0) return;
    const auto run = [&](void* memory) {
      mahalanobis_gpu(panels_, views_, {at(features), half, rows, row_stride},
                      {at<float>(confidence), at<int32_t>(nearest), at<float>(distances)}, memory,
                      on(stream));
    };
    if (given) return run(at(given));
    cudaStreamCaptureStatus capture;
    check(cudaStreamIsCapturing(on(stream), &capture));
    if (capture == cudaStreamCaptureStatusNone) {
      const std::lock_guard lock(mutex_);
      return run(workspaces_.get(on(stream), workspace(rows)));
    }
    // A caller's graph may be replayed on any stream and at any time, so it gets its own.
    void* memory = nullptr;
    check(cudaMallocAsync(&memory, workspace(rows), on(stream)));
    check(cudaMemsetAsync(memory, 0, workspace(rows), on(stream)));
    run(memory);
    check(cudaFreeAsync(memory, on(stream)));
  }

 private:
  int views_;
  GpuPanels panels_;
  DeviceMemory memory_;
  std::mutex mutex_;
  Workspaces workspaces_;
};

py::dict describe_device() {
  cudaDeviceProp properties;
  int runtime = 0, driver = 0;
  check(cudaGetDeviceProperties(&properties, 0));
  check(cudaRuntimeGetVersion(&runtime));
  check(cudaDriverGetVersion(&driver));
  using namespace py::literals;
  return py::dict("name"_a = properties.name, "sm"_a = 10 * properties.major + properties.minor,
                  "integrated"_a = properties.integrated != 0, "runtime"_a = runtime,
                  "driver"_a = driver);
}

// Returns the address at which our GPU can read this memory, or 0 if it cannot.
Address device_address(Address address) {
  cudaPointerAttributes attributes;
  check(cudaPointerGetAttributes(&attributes, at(address)));
  const bool elsewhere = attributes.type == cudaMemoryTypeDevice && attributes.device != 0;
  if (elsewhere || attributes.type == cudaMemoryTypeUnregistered) return 0;
  return reinterpret_cast<Address>(attributes.devicePointer);
}

void order_streams(Address earlier, Address later) {
  if (earlier == later) return;
  const Event event;
  check(cudaEventRecord(event.get(), on(earlier)));
  check(cudaStreamWaitEvent(on(later), event.get(), 0));
}

// The leading fields of DLPack's DLManagedTensor.
struct DlpackTensor {
  char* data;
  int32_t device_type, device, axes;
  uint8_t kind, bits;
  uint16_t lanes;
  const int64_t *shape, *strides;
  uint64_t byte_offset;
};

py::tuple read_dlpack(const py::capsule& capsule) {
  const auto* tensor = static_cast<DlpackTensor*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor"));
  if (!tensor) throw py::error_already_set();
  const auto list = [&](const int64_t* values) {
    return std::vector<int64_t>(values, values ? values + tensor->axes : values);
  };
  return py::make_tuple(reinterpret_cast<Address>(tensor->data) + tensor->byte_offset,
                        list(tensor->shape), list(tensor->strides), tensor->kind,
                        tensor->bits * tensor->lanes);
}

LocatorOutput locator_output(const std::array<Address, 12>& addresses, int width, int height) {
  std::array<const float*, 12> data;
  for (int i = 0; i < 12; ++i) data[i] = at<float>(addresses[i]);
  return to_locator_output(data, width, height);
}

void bind_runtime(py::module_& module) {
  py::class_<DeviceScope>(module, "DeviceScope").def(py::init<>());
  py::class_<DeviceMemory>(module, "DeviceMemory")
      .def(py::init<size_t>(), OnDevice())
      .def_readonly("size", &DeviceMemory::size)
      .def_property_readonly("address", &DeviceMemory::address);
  py::class_<StreamMemory>(module, "StreamMemory")
      .def(py::init([](size_t bytes, Address stream) {
             return std::make_unique<StreamMemory>(bytes, on(stream));
           }),
           OnDevice())
      .def_property_readonly("address", &StreamMemory::address);
  py::class_<PinnedMemory>(module, "PinnedMemory", py::buffer_protocol())
      .def(py::init<size_t>(), OnDevice())
      .def_buffer([](PinnedMemory& memory) {
        return py::buffer_info(static_cast<uint8_t*>(memory.get()), memory.size);
      });
  py::class_<Stream>(module, "Stream")
      .def(py::init<>(), OnDevice())
      .def_property_readonly("address", &Stream::address);
  py::class_<Graph>(module, "Graph")
      .def(py::init([](Address stream, const py::function& enqueue) {
             return std::make_unique<Graph>(on(stream), enqueue);
           }),
           OnDevice())
      .def(
          "launch",
          [](const Graph& graph, Address stream) {
            check(cudaGraphLaunch(graph.get(), on(stream)));
          },
          Unlocked());
  module.def("describe_device", &describe_device);
  module.def("device_address", &device_address, OnDevice());
  module.def("read_dlpack", &read_dlpack);
  module.def("order_streams", &order_streams, Unlocked());
  module.def(
      "synchronize", [](Address stream) { check(cudaStreamSynchronize(on(stream))); }, Unlocked());
  module.def("synchronize_device", [] { check(cudaDeviceSynchronize()); }, Unlocked());
  module.def(
      "copy",
      [](Address to, Address from, size_t bytes, Address stream) {
        if (bytes) check(cudaMemcpyAsync(at(to), at(from), bytes, cudaMemcpyDefault, on(stream)));
      },
      Unlocked());
}

// The host's copy of the batch.
struct HostBatch : PinnedMemory {
  HostBatch() : PinnedMemory(sizeof(Batch)) { clear(); }
  Batch& batch() { return *static_cast<Batch*>(get()); }
  void clear() { std::memset(get(), 0, size); }
  void set_frame(size_t slot, Address data, Triple shape, Triple strides, int format,
                 const Levels& levels) {
    require(slot < kSlots, "no such slot");
    batch().jobs[slot] = to_job(to_frame(at(data), shape.data(), strides.data(), format), levels);
  }
  void set_faces(int32_t first, const std::vector<int32_t>& counts) {
    require(counts.size() <= kSlots, "too many slots");
    batch().first = first;
    std::copy(counts.begin(), counts.end(), batch().counts);
  }
};

void bind_kernels(py::module_& module) {
  module.attr("SLOTS") = kSlots;
  module.attr("COUNTS_OFFSET") = offsetof(Batch, counts);
  py::class_<HostBatch>(module, "Batch")
      .def(py::init<>(), OnDevice())
      .def_readonly("size", &HostBatch::size)
      .def_property_readonly("address", &HostBatch::address)
      .def("clear", &HostBatch::clear)
      .def("set_frame", &HostBatch::set_frame)
      .def("set_faces", &HostBatch::set_faces);
  py::class_<Mahalanobis>(module, "Mahalanobis")
      .def(py::init<const Floats&, const Floats&, int>(), OnDevice())
      .def("workspace", &Mahalanobis::workspace)
      .def("score", &Mahalanobis::score, Unlocked());
  module.def(
      "draw_levels",
      [](Address batch, int slots, int width, int height, Address canvases, Address stream) {
        draw_levels_gpu(at<Batch>(batch), slots, width, height, at<uint8_t>(canvases), on(stream));
      },
      Unlocked());
  module.def("find_faces_workspace", [](int slots, int width, int height) {
    return find_faces_workspace(locator_output({}, width, height), slots);
  });
  module.def(
      "find_faces",
      [](Address batch, int slots, int width, int height, const std::array<Address, 12>& outputs,
         float threshold, int max_faces, Address faces, Address workspace, Address stream) {
        find_faces_gpu(locator_output(outputs, width, height), at<Batch>(batch), slots, threshold,
                       max_faces, at<Face>(faces), at(workspace), on(stream));
      },
      Unlocked());
  module.def(
      "cut_views",
      [](Address batch, Address faces, int max_faces, int count, const Geometry& numbers,
         Address chosen, Address views, Address qualities, Address stream) {
        const ViewGeometry geometry = to_geometry(numbers);
        cut_views_gpu(at<Batch>(batch), at<Face>(faces), max_faces, count, geometry,
                      at<Face>(chosen), at<uint8_t>(views), on(stream));
        quality_gpu(at<Batch>(batch), at<Face>(chosen), count, geometry, at<uint8_t>(views),
                    at<Quality>(qualities), on(stream));
      },
      Unlocked());
}

}  // namespace
}  // namespace edgefas

PYBIND11_MODULE(_cuda, module) {
  using namespace edgefas;
  py::register_local_exception_translator([](std::exception_ptr thrown) {
    try {
      if (thrown) std::rethrow_exception(thrown);
    } catch (const CudaError& error) {
      const py::object type = py::module_::import("edgefas.errors").attr("BackendError");
      PyErr_Format(type.ptr(), "CUDA: %s", error.what());
    }
  });
  bind_runtime(module);
  bind_kernels(module);
}
