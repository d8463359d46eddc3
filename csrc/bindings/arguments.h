// Checks and converts Python's arguments, for both modules.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <algorithm>
#include <array>
#include <stdexcept>
#include <tuple>
#include <vector>

#include "locate/locate.h"
#include "views/views.h"

namespace edgefas {

namespace py = pybind11;
using Floats = py::array_t<float, py::array::c_style | py::array::forcecast>;
using Sizes = std::vector<py::ssize_t>;
using Levels = std::vector<std::array<int32_t, 3>>;
using Geometry = std::tuple<int, int, float, bool>;

inline void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

// Describes (H, W, C) bytes as a frame; NV12 is (H * 3 / 2, W, 1). The format's number is that of
// edgefas.pipeline.frames.Format.
inline Frame to_frame(const void* data, const py::ssize_t* shape, const py::ssize_t* strides,
                      int format_number) {
  require(format_number >= 0 && format_number <= 6, "unknown pixel format");
  const auto format = static_cast<Format>(std::min(format_number, 3));
  const int variant = std::max(format_number - 3, 0);
  const bool planar = format == Format::kNv12;
  const int channels = planar || format == Format::kGrey ? 1 : 3;
  require(shape[0] > 0 && shape[1] > 0 && std::max(shape[0], shape[1]) < 1 << 20, "bad size");
  require(shape[2] >= channels && (channels == 1 || strides[2] == 1), "channels must be packed");
  require(strides[1] >= channels && strides[1] <= 4, "pixels must be packed");
  require(!planar || (shape[0] % 3 == 0 && shape[1] % 2 == 0 && strides[1] == 1), "bad NV12");
  const auto height = static_cast<int32_t>(planar ? shape[0] / 3 * 2 : shape[0]);
  return {{static_cast<const uint8_t*>(data), strides[0], static_cast<int32_t>(shape[1]), height,
           static_cast<int32_t>(strides[1]), channels},
          format,
          Yuv::of(variant & 1, variant & 2)};
}

inline Job to_job(const Frame& frame, const Levels& levels) {
  require(!levels.empty() && levels.size() <= kMaxLevels, "bad number of levels");
  Job job{frame, static_cast<int32_t>(levels.size()), {}};
  int64_t bottom = 0;
  for (size_t i = 0; i < levels.size(); ++i) {
    const auto [top, width, height] = levels[i];
    require(top >= bottom && width > 0 && height > 0, "levels must not overlap or be empty");
    job.levels[i] = {top, width, height};
    bottom = int64_t{top} + height;
    require(bottom < 1 << 20, "a level is too large");
  }
  return job;
}

inline ViewGeometry to_geometry(const Geometry& geometry) {
  const auto [size, count, context, align] = geometry;
  require(size >= 8 && size <= 1024 && (count == 1 || count == 2), "bad view geometry");
  return {size, count, context, align};
}

// Takes the locator's twelve outputs, in YuNet's order.
inline LocatorOutput to_locator_output(const std::array<const float*, 12>& data, int width,
                                       int height) {
  require(width > 0 && height > 0 && width % 32 == 0 && height % 32 == 0, "bad canvas");
  require(int64_t{width} * height < int64_t{1} << 31, "the canvas is too large");
  LocatorOutput output{{}, {}, {}, {}, width, height};
  for (int head = 0; head < kStrides; ++head) {
    output.cls[head] = data[head], output.obj[head] = data[3 + head];
    output.bbox[head] = data[6 + head], output.kps[head] = data[9 + head];
  }
  return output;
}

template <class Packed>
Packed shape_of(const Floats& means, const Floats& factors) {
  require(means.ndim() == 2 && factors.ndim() == 3 && means.size() > 0, "bad Gaussians");
  require(factors.shape(0) == means.shape(0) && factors.shape(1) == means.shape(1) &&
              factors.shape(2) == means.shape(1),
          "means and factors disagree");
  return {nullptr, static_cast<int>(means.shape(0)), static_cast<int>(means.shape(1))};
}

}  // namespace edgefas
