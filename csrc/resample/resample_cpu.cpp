// Resamples a frame on the CPU, with a fast path for windows that are not rotated.
#include <algorithm>
#include <cstring>
#include <optional>
#include <vector>

#include "resample/resample.h"
#ifdef __x86_64__
#include "resample/rows_avx512.h"
#endif

namespace edgefas {
namespace {

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "a Pixel is loaded as one word");

constexpr int kSparePixels = 16;  // Vector code reads and writes whole blocks.

// Drops the taps at either end whose weight rounds to nothing.
EDGEFAS_SHARED Taps trimmed(Taps taps) {
  while (taps.weight(taps.count - 1) == 0) --taps.count;
  while (taps.weight(0) == 0) ++taps.first, --taps.count;
  return taps;
}

// Without rotation the filter is separable: rows are blended first, which vectorises, then columns.
class RowSampler {
 public:
  RowSampler(const Plane& plane, const Window& window, int width)
      : plane_(plane), window_(window), offsets_(width), pixels_(width + kSparePixels) {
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
    bytes_ = (right - left - 1) * plane.pixel_stride + plane.channels;
    // The extra room is for reads past the end: taps of zero weight, and a word's unused bytes.
    sums_.resize(bytes_ + taps_ * plane.pixel_stride + 4);
#ifdef __x86_64__
    if (avx512::is_available() && taps_ * plane.pixel_stride <= avx512::ColumnBlender::kReach) {
      blender_.emplace(offsets_, weights_, taps_, plane.pixel_stride, bytes_);
      blended_.resize(bytes_);
    }
#endif
  }

  EDGEFAS_SHARED const Pixel* row(int v) {
    const Taps rows = rows_of(v);
    const uint8_t* source = plane_.data + rows.first * plane_.row_stride;
    prefetch_after(rows, rows_of(v + 1));
#ifdef __x86_64__
    if (blender_) {
      if (rows.count > 1) blend_rows(source, rows, blended_.data());
      (*blender_)(rows.count > 1 ? blended_.data() : source, pixels_.data());
      return pixels_.data();
    }
#endif
    if (taps_ == 1 && rows.count == 1) return pick_columns(source);
    blend_rows(source, rows, sums_.data());
    switch (taps_) {  // a constant count unrolls
      case 2:
        return blend_columns(2);
      case 3:
        return blend_columns(3);
      case 4:
        return blend_columns(4);
      default:
        return blend_columns(taps_);
    }
  }

 private:
  EDGEFAS_SHARED Taps rows_of(int v) const {
    return trimmed({window_.y_at(0, v), window_.box_height, plane_.height});
  }

  // A new frame is not in the cache, and the processor does not foresee a jump over some rows.
  EDGEFAS_SHARED void prefetch_after(const Taps& rows, const Taps& next) const {
    if (next.first <= rows.first + rows.count) return;
    const uint8_t* source = plane_.data + next.first * plane_.row_stride;
    for (size_t i = 0; i < bytes_; i += 64) __builtin_prefetch(source + i);
  }

  // Shrinking by an odd whole number, as from 1080p, lands on pixel centres.
  EDGEFAS_SHARED const Pixel* pick_columns(const uint8_t* source) {
    const auto* copy = static_cast<const uint8_t*>(std::memcpy(sums_.data(), source, bytes_));
    const int32_t* offsets = offsets_.data();
    Pixel* __restrict pixels = pixels_.data();
    for (size_t u = 0, width = offsets_.size(); u < width; ++u) {
      std::memcpy(pixels + u, copy + offsets[u], sizeof(Pixel));
    }
    return pixels;
  }

  // The result goes to `out`, which may be the sums themselves.
  template <class T>
  EDGEFAS_SHARED void blend_rows(const uint8_t* __restrict source, const Taps& rows, T* out) {
    const size_t bytes = bytes_;
    uint16_t* sums = sums_.data();
    // Two rows a pass halve the traffic to the sums.
    for (int j = 0; j < rows.count; j += 2, source += 2 * plane_.row_stride) {
      const bool paired = j + 1 < rows.count;
      const uint8_t* __restrict next = paired ? source + plane_.row_stride : source;
      const uint16_t first = rows.weight(j), second = paired ? rows.weight(j + 1) : 0;
      const auto weighted = [&](size_t i) -> uint16_t {
        return source[i] * first + next[i] * second;
      };
      const bool last = j + 2 >= rows.count;
      if (j == 0 && last) {
        for (size_t i = 0; i < bytes; ++i) out[i] = static_cast<uint16_t>(128 + weighted(i)) >> 8;
      } else if (j == 0) {
        for (size_t i = 0; i < bytes; ++i) sums[i] = 128 + weighted(i);
      } else if (last) {
        for (size_t i = 0; i < bytes; ++i)
          out[i] = static_cast<uint16_t>(sums[i] + weighted(i)) >> 8;
      } else {
        for (size_t i = 0; i < bytes; ++i) sums[i] += weighted(i);
      }
    }
  }

  // The blended row is already spread: one word holds a pixel's channels.
  EDGEFAS_SHARED const Pixel* blend_columns(int taps) {
    const int step = plane_.pixel_stride;
    const uint16_t *blended = sums_.data(), *weights = weights_.data();
    const int32_t* offsets = offsets_.data();
    Pixel* __restrict pixels = pixels_.data();
    for (size_t u = 0, width = offsets_.size(); u < width; ++u) {
      uint64_t total = 0;
      for (int i = 0; i < taps; ++i) {
        uint64_t channels;
        std::memcpy(&channels, blended + offsets[u] + i * step, sizeof channels);
        total += channels * *weights++;
      }
      pixels[u] = gather(total);
    }
    return pixels;
  }

  Plane plane_;
  Window window_;
  int taps_ = 0;
  size_t bytes_ = 0;  // of a source row, under the window
  std::vector<int32_t> offsets_;
  std::vector<uint16_t> weights_, sums_;
  std::vector<Pixel> pixels_;
#ifdef __x86_64__
  std::optional<avx512::ColumnBlender> blender_;
  std::vector<uint8_t> blended_;
#endif
};

template <Format F>
EDGEFAS_SHARED void resample_upright(const Frame& frame, const Window& window, int width,
                                     int height, uint8_t* __restrict out, int64_t out_row_stride) {
  RowSampler plane(frame.plane, window, width);
  const Yuv yuv = frame.yuv;
  std::optional<RowSampler> chroma;
  if (F == Format::kNv12) chroma.emplace(frame.chroma(), window.halved(), width);
  for (int v = 0; v < height; ++v, out += out_row_stride) {
    const Pixel* pixels = plane.row(v);
    const Pixel* colours = F == Format::kNv12 ? chroma->row(v) : pixels;
#ifdef __x86_64__
    if (avx512::is_available()) {
      avx512::store_row<F>(yuv, pixels, colours, width, out);
      continue;
    }
#endif
    for (int u = 0; u < width; ++u) store(to_bgr(F, yuv, pixels[u], colours[u]), out + 3 * u);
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
