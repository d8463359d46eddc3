// Defines edgefas._cpu, the Python module of the CPU kernels.
#include <cstring>
#include <memory>

#include "bindings/arguments.h"
#include "common/aligned.h"
#include "mahalanobis/mahalanobis.h"
#include "views/views_cpu.h"

namespace edgefas {
namespace {

using Bytes = py::array_t<uint8_t, 0>;

Frame frame_of(const Bytes& pixels, int format) {
  require(pixels.ndim() == 3, "a frame has three axes");
  return to_frame(pixels.data(), pixels.shape(), pixels.strides(), format);
}

class Mahalanobis {
 public:
  Mahalanobis(const Floats& means, const Floats& factors, int threads)
      : panels_(shape_of<CpuPanels>(means, factors)),
        packed_(aligned_floats(panels_.floats())),
        threads_(std::max(threads, 1)) {
    panels_.pack(means.data(), factors.data(), packed_.get());
    panels_.data = packed_.get();
  }

  py::tuple score(const py::array& array, bool with_distances, int vector_width) const {
    static const std::vector<int> widths = vector_widths();
    const int width = vector_width ? vector_width : widths.back();
    require(std::count(widths.begin(), widths.end(), width), "no such vector width here");
    require(array.ndim() == 2 && array.shape(1) == panels_.dimension, "bad shape");
    require(array.dtype().kind() == 'f' && array.itemsize() <= 4, "float32 or float16 only");
    require(array.flags() & py::array::c_style, "features must be contiguous");
    require(reinterpret_cast<uintptr_t>(array.data()) % array.itemsize() == 0, "misaligned");
    const py::ssize_t rows = array.shape(0);
    const Features features{array.data(), array.itemsize() == 2, rows, panels_.dimension};
    Floats confidence(rows), distances(Sizes{with_distances ? rows : 0, panels_.count});
    py::array_t<int32_t> nearest(rows);
    const Scores out{confidence.mutable_data(), nearest.mutable_data(),
                     with_distances ? distances.mutable_data() : nullptr};
    {
      py::gil_scoped_release unlocked;
      mahalanobis_cpu(panels_, features, out, threads_, width);
    }
    return py::make_tuple(confidence, nearest, distances);
  }

 private:
  CpuPanels panels_;
  AlignedFloats packed_;
  int threads_;
};

Bytes draw_levels(const Bytes& pixels, int format, const Levels& levels, int width, int height) {
  const Job job = to_job(frame_of(pixels, format), levels);
  for (const auto& level : levels) {
    require(level[1] <= width && level[0] + level[2] <= height, "a level is off the canvas");
  }
  Bytes canvas(Sizes{1, height, width, 3});
  uint8_t* out = canvas.mutable_data();
  py::gil_scoped_release unlocked;
  draw_levels_cpu(job, width, height, out);
  return canvas;
}

Floats find_faces(const Bytes& pixels, int format, const Levels& levels, int width, int height,
                  const std::array<Floats, 12>& arrays, float threshold, size_t max_faces) {
  const Job job = to_job(frame_of(pixels, format), levels);
  std::array<const float*, 12> data;
  for (int i = 0; i < 12; ++i) data[i] = arrays[i].data();
  const LocatorOutput output = to_locator_output(data, width, height);
  for (int i = 0; i < 12; ++i) {
    const py::ssize_t numbers = i < 6 ? 1 : i < 9 ? 4 : 10;
    require(arrays[i].size() == numbers * output.cells(i % 3), "an output has the wrong size");
  }
  std::vector<Face> faces;
  {
    py::gil_scoped_release unlocked;
    faces = find_faces_cpu(output, job, threshold, max_faces);
  }
  return Floats(Sizes{static_cast<py::ssize_t>(faces.size()), kFaceFloats},
                reinterpret_cast<const float*>(faces.data()));
}

py::tuple cut_views(const Bytes& pixels, int format, const Floats& rows, const Geometry& numbers,
                    int threads) {
  const Frame frame = frame_of(pixels, format);
  const ViewGeometry geometry = to_geometry(numbers);
  require(rows.ndim() == 2 && rows.shape(1) == kFaceFloats, "bad faces");
  const py::ssize_t count = rows.shape(0);
  const int size = geometry.size;
  Bytes views(Sizes{geometry.count, count, size, size, 3});
  Floats qualities(Sizes{count, kQualityFloats});
  const auto* faces = reinterpret_cast<const Face*>(rows.data());
  auto* quality = reinterpret_cast<Quality*>(qualities.mutable_data());
  uint8_t* out = views.mutable_data();
  {
    py::gil_scoped_release unlocked;
    cut_views_cpu(frame, faces, count, geometry, out, quality, clamp(threads, 1, 1024));
  }
  return py::make_tuple(views, qualities);
}

}  // namespace
}  // namespace edgefas

PYBIND11_MODULE(_cpu, module) {
  using namespace edgefas;
  py::class_<Mahalanobis>(module, "Mahalanobis")
      .def(py::init<const Floats&, const Floats&, int>())
      .def("score", &Mahalanobis::score);
  module.def("vector_widths", &vector_widths);
  module.def("draw_levels", &draw_levels);
  module.def("find_faces", &find_faces);
  module.def("cut_views", &cut_views);
}
