// Blends and packs a row's pixels with the byte shuffles of AVX-512 VBMI.
// Nothing here uses floats: these functions would fuse a multiply and an add, and so move a weight.
#pragma once

#include <immintrin.h>

#include <algorithm>
#include <array>
#include <vector>

#include "resample/resample.h"

#define EDGEFAS_VBMI __attribute__((target("avx512f,avx512bw,avx512vbmi")))

namespace edgefas::avx512 {

inline bool is_available() { return __builtin_cpu_supports("avx512vbmi"); }

// Selects the first `count` of 64 bytes. The processor neither reads nor writes the others.
EDGEFAS_SHARED uint64_t first_bytes(int64_t count) {
  return count >= 64 ? ~uint64_t{0} : (uint64_t{1} << std::max<int64_t>(count, 0)) - 1;
}

// Applies the columns' filter to blocks of up to 8 pixels, whose taps lie within two registers.
class ColumnBlender {
 public:
  static constexpr int kPixels = 8, kReach = 128;

  // Column u has `taps` weights, for the pixels that lie `step` bytes apart from offsets[u] on.
  // All the taps of one column must lie within kReach bytes.
  ColumnBlender(const std::vector<int32_t>& offsets, const std::vector<uint16_t>& weights, int taps,
                int step, int64_t row_bytes)
      : taps_(taps), step_(step) {
    for (int u = 0, width = static_cast<int>(offsets.size()); u < width;) {
      Block block{{},
                  u,
                  offsets[u],
                  first_bytes(row_bytes - offsets[u]),
                  first_bytes(row_bytes - offsets[u] - 64)};
      weights_.resize(weights_.size() + taps);
      for (int slot = 0; slot < kPixels && u < width; ++slot, ++u) {
        const int start = offsets[u] - block.offset;
        if (start < 0 || start + taps * step > kReach) break;
        block.indices[slot] = start * kChannels + 0x0000'0002'0001'0000;
        for (int i = 0; i < taps; ++i)
          weights_.end()[i - taps][slot] = weights[u * taps + i] * kChannels;
      }
      blocks_.push_back(block);
    }
  }

  // Writes a Pixel for each column, and may write kPixels more.
  EDGEFAS_VBMI void operator()(const uint8_t* row, Pixel* out) const {
    const __m512i step = _mm512_set1_epi16(step_), half = _mm512_set1_epi16(128);
    const Words* weights = weights_.data();
    const int taps = taps_;
    for (const Block& block : blocks_) {
      const __m512i low = _mm512_maskz_loadu_epi8(block.low_bytes, row + block.offset);
      const __m512i high = _mm512_maskz_loadu_epi8(block.high_bytes, row + block.offset + 64);
      __m512i indices = _mm512_loadu_si512(&block.indices), total = half;
      for (int i = 0; i < taps; ++i, indices = _mm512_add_epi16(indices, step)) {
        const __m512i tap = _mm512_maskz_permutex2var_epi8(kLowBytes, low, indices, high);
        total = _mm512_add_epi16(total, _mm512_mullo_epi16(tap, _mm512_loadu_si512(weights++)));
      }
      _mm256_storeu_si256(reinterpret_cast<__m256i*>(out + block.column),
                          _mm512_maskz_cvtepi16_epi8(~0u, _mm512_srli_epi16(total, 8)));
    }
  }

 private:
  using Words = std::array<uint64_t, kPixels>;  // each pixel's channels, spread to 16 bits
  static constexpr uint64_t kChannels = 0x0000'0001'0001'0001, kLowBytes = 0x5555'5555'5555'5555;
  struct Block {
    Words indices;  // of the first tap's bytes
    int32_t column, offset;
    uint64_t low_bytes, high_bytes;  // those of the two registers that lie in the row
  };

  int taps_;
  int16_t step_;
  std::vector<Block> blocks_;
  std::vector<Words> weights_;
};

// Converts a row to BGR, and writes three bytes for each pixel.
template <Format F>
EDGEFAS_VBMI void store_row(const Yuv yuv, const Pixel* pixels, const Pixel* colours, int width,
                            uint8_t* out) {
  constexpr int kPixels = 16;
  static constexpr auto kPacking = [] {
    std::array<uint8_t, 64> indices{};
    for (int i = 0; i < 3 * kPixels; ++i) indices[i] = i + i / 3;
    return indices;
  }();
  const __m512i packing = _mm512_loadu_si512(&kPacking);
  for (int u = 0; u < width; u += kPixels) {  // The rows have room for a whole last block.
    alignas(64) Pixel bgr[kPixels];
#pragma GCC unroll 1  // Unrolled early, the loop would not vectorise.
    for (int i = 0; i < kPixels; ++i) bgr[i] = to_bgr(F, yuv, pixels[u + i], colours[u + i]);
    const uint64_t bytes = first_bytes(3 * std::min(width - u, kPixels));
    _mm512_mask_storeu_epi8(out + 3 * u, bytes,
                            _mm512_maskz_permutexvar_epi8(bytes, packing, _mm512_load_si512(bgr)));
  }
}

}  // namespace edgefas::avx512
