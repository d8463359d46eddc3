#include <algorithm>
#include <cstring>
#include <optional>
#include <vector>

#include "resample/resample.h"

namespace edgefas {
namespace {

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "a Pixel is loaded as one word");

// Drops the taps at either end whose weight rounds to nothing.
EDGEFAS_SHARED Taps trimmed(Taps taps) {
  while (taps.weight(taps.count - 1) == 0) --taps.count;
  while (taps.weight(0) == 0) ++taps.first, --taps.count;
  return taps;
}

// An upright window separates: whole rows are blended, which vectorises, and then columns.
class RowSampler {
 public:
  RowSampler(const Plane& plane, const Window& window, int width)
      : plane_(plane), window_(window), offsets_(width), pixels_(width) {
    std::vector<Taps> columns;
    columns.reserve(width);
    int left = plane.width, right = 0;
    for (int u = 0; u < width; ++u) {
      const Taps taps = trimmed({window.x_at(u, 0), window.box_width, plane.width});
      columns.push_back(taps);
      taps_ = std::max(taps_, taps.count);
      left = std::min(left, taps.first);
      right = std::max(right, taps.first + taps.count);
    }
    weights_.resize(static_cast<size_t>(width) * taps_);
    for (int u = 0; u < width; ++u) {
      offsets_[u] = (columns[u].first - left) * plane.pixel_stride;
      for (int i = 0; i < columns[u].count; ++i) weights_[u * taps_ + i] = columns[u].weight(i);
    }
    plane_.data += left * plane.pixel_stride;
    sums_.resize((right - left - 1) * plane.pixel_stride + plane.channels);
    // The slack takes the reads of zero-weight taps and of a word's spare bytes.
    blended_.resize(sums_.size() + taps_ * plane.pixel_stride + sizeof(Pixel));
  }

  EDGEFAS_SHARED const Pixel* row(int v) {
    blend_rows(trimmed({window_.y_at(0, v), window_.box_height, plane_.height}));
    if (taps_ == 1) {
      blend_columns(1);
    } else if (taps_ == 2) {  // a constant count unrolls
      blend_columns(2);
    } else if (taps_ == 3) {
      blend_columns(3);
    } else {
      blend_columns(taps_);
    }
    return pixels_.data();
  }

 private:
  EDGEFAS_SHARED void blend_rows(const Taps& rows) {
    const size_t bytes = sums_.size();
    const uint8_t* __restrict source = plane_.data + rows.first * plane_.row_stride;
    uint8_t* __restrict blended = blended_.data();
    if (rows.count == 1) {
      std::memcpy(blended, source, bytes);
      return;
    }
    uint16_t* __restrict sums = sums_.data();
    uint16_t weight = rows.weight(0);
    for (size_t i = 0; i < bytes; ++i) sums[i] = 128 + source[i] * weight;
    for (int j = 1; j < rows.count; ++j) {
      source += plane_.row_stride;
      weight = rows.weight(j);
      if (j + 1 < rows.count) {
        for (size_t i = 0; i < bytes; ++i) sums[i] += source[i] * weight;
      } else {
        for (size_t i = 0; i < bytes; ++i) {
          blended[i] = static_cast<uint16_t>(sums[i] + source[i] * weight) >> 8;
        }
      }
    }
  }

  EDGEFAS_SHARED void blend_columns(int taps) {
    const int width = static_cast<int>(pixels_.size()), step = plane_.pixel_stride;
    const uint8_t* blended = blended_.data();
    const int32_t* offsets = offsets_.data();
    const uint16_t* weights = weights_.data();
    Pixel* __restrict pixels = pixels_.data();
    for (int u = 0; u < width; ++u) {
      uint64_t total = 0;
      Pixel pixel = 0;
      for (int i = 0; i < taps; ++i) {
        std::memcpy(&pixel, blended + offsets[u] + i * step, sizeof pixel);
        total += spread(pixel) * *weights++;
      }
      pixels[u] = taps == 1 ? pixel : gather(total);
    }
  }

  Plane plane_;
  Window window_;
  int taps_ = 0;
  std::vector<int32_t> offsets_;
  std::vector<uint16_t> weights_, sums_;
  std::vector<uint8_t> blended_;
  std::vector<Pixel> pixels_;
};

template <Format F>
EDGEFAS_SHARED void resample_upright(const Frame& frame, const Window& window, int width,
                                     int height, uint8_t* __restrict out, int64_t out_row_stride) {
  RowSampler plane(frame.plane, window, width);
  std::optional<RowSampler> chroma;
  if (F == Format::kNv12) chroma.emplace(frame.chroma(), window.halved(), width);
  for (int v = 0; v < height; ++v, out += out_row_stride) {
    const Pixel* pixels = plane.row(v);
    const Pixel* colours = F == Format::kNv12 ? chroma->row(v) : pixels;
    for (int u = 0; u < width; ++u) store(to_bgr(F, pixels[u], colours[u]), out + 3 * u);
  }
}

EDGEFAS_VECTORISED void resample_upright(const Frame& frame, const Window& window, int width,
                                         int height, uint8_t* out, int64_t stride) {
  switch (frame.format) {
    case Format::kBgr:
      return resample_upright<Format::kBgr>(frame, window, width, height, out, stride);
    case Format::kRgb:
      return resample_upright<Format::kRgb>(frame, window, width, height, out, stride);
    case Format::kGrey:
      return resample_upright<Format::kGrey>(frame, window, width, height, out, stride);
    case Format::kNv12:
      return resample_upright<Format::kNv12>(frame, window, width, height, out, stride);
  }
}

}  // namespace

void resample_cpu(const Frame& frame, const Window& window, int width, int height, uint8_t* out,
                  int64_t out_row_stride) {
  if (window.across_y == 0 && window.down_x == 0) {
    return resample_upright(frame, window, width, height, out, out_row_stride);
  }
  for (int v = 0; v < height; ++v, out += out_row_stride) {
    for (int u = 0; u < width; ++u) store(sample_bgr(frame, window, u, v), out + 3 * u);
  }
}

}  // namespace edgefas
