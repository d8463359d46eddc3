// Resamples frames and converts their colours, in integers so that the CPU and CUDA agree.
// The filter is a box: one pixel wide it is bilinear, as wide as the step it is an area average.
#pragma once

#include "common/shared.h"

namespace edgefas {

enum class Format : int32_t { kBgr, kRgb, kGrey, kNv12 };

struct Plane {
  const uint8_t* data;
  int64_t row_stride;
  int32_t width, height, pixel_stride, channels;
};

// How NV12 turns into colours, in 16-bit fixed point.
struct Yuv {
  int32_t black, gain, blue_u, green_u, green_v, red_v;

  static Yuv of(bool bt709, bool full_range) {
    const double red = bt709 ? 0.2126 : 0.299, blue = bt709 ? 0.0722 : 0.114;
    const double green = 1 - red - blue, chroma = full_range ? 2 : 2 * 255.0 / 224;
    const auto fixed = [](double value) { return static_cast<int32_t>(value * 65536 + 0.5); };
    return {full_range ? 0 : 16,
            fixed(full_range ? 1 : 255.0 / 219),
            fixed(chroma * (1 - blue)),
            fixed(chroma * (1 - blue) * blue / green),
            fixed(chroma * (1 - red) * red / green),
            fixed(chroma * (1 - red))};
  }
};

struct Frame {
  Plane plane;  // for NV12 the luma; its chroma rows follow
  Format format;
  Yuv yuv;

  EDGEFAS_SHARED Plane chroma() const {
    const uint8_t* data = plane.data + plane.height * plane.row_stride;
    return {data, plane.row_stride, plane.width / 2, plane.height / 2, 2, 2};
  }
};

// The centre of output pixel (u, v) lies at (x, y) + (u + 1/2) across + (v + 1/2) down.
struct Window {
  float x, y, across_x, across_y, down_x, down_y;
  float box_width, box_height;  // of the filter

  EDGEFAS_SHARED float x_at(int u, int v) const {
    return x + (u + 0.5f) * across_x + (v + 0.5f) * down_x;
  }
  EDGEFAS_SHARED float y_at(int u, int v) const {
    return y + (u + 0.5f) * across_y + (v + 0.5f) * down_y;
  }
  EDGEFAS_SHARED Window halved() const {
    return {x / 2,      y / 2,      across_x / 2,  across_y / 2,
            down_x / 2, down_y / 2, box_width / 2, box_height / 2};
  }
};

// The pixels under the filter along one axis. Their weights add up to exactly 256.
struct Taps {
  float low, high;
  int first, count;

  EDGEFAS_SHARED Taps(float centre, float width, int size) {
    const float reach = fmaxf(width, 1) / 2;
    low = clamp(centre - reach, 0.0f, size - 1.0f);
    high = clamp(centre + reach, low + 1, static_cast<float>(size));
    first = static_cast<int>(low);
    count = static_cast<int>(ceilf(high)) - first;
  }
  EDGEFAS_SHARED int before(int tap) const {
    const float edge = clamp(static_cast<float>(first + tap), low, high);
    return static_cast<int>((edge - low) / (high - low) * 256 + 0.5f);
  }
  EDGEFAS_SHARED int weight(int tap) const { return before(tap + 1) - before(tap); }
};

// A Pixel has a channel in each of its three low bytes, and its top byte is unused. When the
// channels are spread to 16 bits each, one multiplication applies a weight to all of them.
using Pixel = uint32_t;
constexpr uint64_t kEvenBytes = 0x00ff00ff00ff00ff, kHalves = 0x0080008000800080;

EDGEFAS_SHARED uint64_t spread(const uint8_t* pixel, int channels) {
  uint64_t result = pixel[0];
  if (channels > 1) result |= uint64_t{pixel[1]} << 16;
  if (channels > 2) result |= uint64_t{pixel[2]} << 32;
  return result;
}

EDGEFAS_SHARED uint64_t rounded(uint64_t weighted) {
  return (weighted + kHalves) >> 8 & kEvenBytes;
}

EDGEFAS_SHARED Pixel gather(uint64_t weighted) {
  const uint64_t channels = rounded(weighted);
  return static_cast<Pixel>((channels | channels >> 8) & 0xffff) |
         static_cast<Pixel>(channels >> 32) << 16;
}

EDGEFAS_SHARED Pixel yuv_to_bgr(const Yuv& yuv, Pixel luma, Pixel chroma) {
  const int y = clamp(static_cast<int>(luma & 255) - yuv.black, 0, 255) * yuv.gain + 32768;
  const int u = static_cast<int>(chroma & 255) - 128, v = static_cast<int>(chroma >> 8 & 255) - 128;
  return clamp((y + yuv.blue_u * u) >> 16, 0, 255) |
         clamp((y - yuv.green_u * u - yuv.green_v * v) >> 16, 0, 255) << 8 |
         clamp((y + yuv.red_v * v) >> 16, 0, 255) << 16;
}

EDGEFAS_SHARED Pixel to_bgr(Format format, const Yuv& yuv, Pixel pixel, Pixel chroma) {
  switch (format) {
    case Format::kRgb:
      return (pixel & 255) << 16 | (pixel & 0xff00) | (pixel >> 16 & 255);
    case Format::kGrey:
      return (pixel & 255) * 0x010101;
    case Format::kNv12:
      return yuv_to_bgr(yuv, pixel, chroma);
    default:
      return pixel;
  }
}

EDGEFAS_SHARED void store(Pixel pixel, uint8_t* out) {
  for (int c = 0; c < 3; ++c) out[c] = static_cast<uint8_t>(pixel >> 8 * c);
}

// A weight costs a division, so a row's weight is computed once for several columns. The loads
// then also run along the row, which matters most where memory is uncached, as on a Jetson.
EDGEFAS_SHARED Pixel sample(const Plane& plane, const Window& window, int u, int v) {
  constexpr int kColumns = 4;
  const Taps columns(window.x_at(u, v), window.box_width, plane.width);
  const Taps rows(window.y_at(u, v), window.box_height, plane.height);
  uint64_t total = 0;
  for (int start = 0, left = 0; start < columns.count; start += kColumns) {
    const uint8_t* source =
        plane.data + rows.first * plane.row_stride + (columns.first + start) * plane.pixel_stride;
    uint64_t sums[kColumns] = {};
    for (int j = 0, above = 0; j < rows.count; ++j, source += plane.row_stride) {
      const int weight = rows.before(j + 1) - above;
      above += weight;
      for (int i = 0; i < kColumns; ++i) {
        if (start + i < columns.count) {
          sums[i] += spread(source + i * plane.pixel_stride, plane.channels) * weight;
        }
      }
    }
    for (int i = 0; i < kColumns; ++i) {
      if (start + i < columns.count) {
        const int weight = columns.before(start + i + 1) - left;
        left += weight;
        total += rounded(sums[i]) * weight;
      }
    }
  }
  return gather(total);
}

EDGEFAS_SHARED Pixel sample_bgr(const Frame& frame, const Window& window, int u, int v) {
  const bool planar = frame.format == Format::kNv12;
  const Pixel chroma = planar ? sample(frame.chroma(), window.halved(), u, v) : 0;
  return to_bgr(frame.format, frame.yuv, sample(frame.plane, window, u, v), chroma);
}

// Writes width x height BGR pixels, each equal to sample_bgr().
void resample_cpu(const Frame& frame, const Window& window, int width, int height, uint8_t* out,
                  int64_t out_row_stride);

}  // namespace edgefas
