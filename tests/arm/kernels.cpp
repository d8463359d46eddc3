// Runs every CPU kernel on made-up input, and writes the results to standard output as floats.
#include <cstdio>
#include <random>

#include "common/aligned.h"
#include "locate/locate.h"
#include "mahalanobis/mahalanobis.h"
#include "views/views_cpu.h"

using namespace edgefas;

namespace {

template <class T>
std::vector<T> noise(size_t count, float most) {
  static std::mt19937 bits;  // unlike the distributions, it is the same everywhere
  std::vector<T> values(count);
  for (T& value : values) value = static_cast<T>(bits() % 4096 * (most / 4096));
  return values;
}

template <class T>
void put(const T* values, size_t count) {
  const std::vector<float> floats(values, values + count);
  std::fwrite(floats.data(), sizeof(float), count, stdout);
}

void pictures(Format format) {
  const int channels = format == Format::kNv12 || format == Format::kGrey ? 1 : 3;
  const auto pixels = noise<uint8_t>(3 * 202 * 150 * 2, 256);
  const Frame frame{
      {pixels.data(), 202 * channels, 202, 150, channels, channels}, format, Yuv::of(true, false)};
  const Job job{frame, 2, {{0, 90, 60}, {64, 30, 20}}};
  std::vector<uint8_t> out(3 * 96 * 96);
  draw_levels_cpu(job, 96, 96, out.data());
  put(out.data(), out.size());

  const auto cells = noise<float>(1440, 1);
  LocatorOutput output{{}, {}, {}, {}, 96, 96};
  for (int head = 0; head < kStrides; ++head) {
    output.cls[head] = output.obj[head] = output.bbox[head] = output.kps[head] = cells.data();
  }
  const std::vector<Face> found = find_faces_cpu(output, job, 0.7f, 9);
  put(reinterpret_cast<const float*>(found.data()), found.size() * kFaceFloats);

  const Face faces[] = {{-9, 20, 120, 110, {}, 0, 0}, {80, 50, 16, 24, {}, 0, 0}};
  Quality quality[2];
  cut_views_cpu(frame, faces, 2, {48, 2, 2.5f, false}, out.data(), quality, 2);
  put(out.data(), out.size());
  put(reinterpret_cast<const float*>(quality), 2 * kQualityFloats);
}

void distances(int rows, int width, bool half) {
  const auto means = noise<float>(3 * width, 1), factors = noise<float>(3 * width * width, 1);
  const auto singles = noise<float>(rows * width, 2);
  const auto halves = noise<uint16_t>(rows * width, 0x4000);
  CpuPanels panels{nullptr, 3, width};
  const AlignedFloats packed = aligned_floats(panels.floats());
  panels.pack(means.data(), factors.data(), packed.get());
  panels.data = packed.get();
  std::vector<float> confidence(rows), all(3 * rows);
  std::vector<int32_t> nearest(rows);
  const void* features = half ? static_cast<const void*>(halves.data()) : singles.data();
  mahalanobis_cpu(panels, {features, half, rows, width},
                  {confidence.data(), nearest.data(), all.data()}, 2, vector_widths().back());
  put(all.data(), all.size());
  put(nearest.data(), rows);
}

}  // namespace

int main(int count, char**) {
  if (count > 1) {
    for (Format format : {Format::kBgr, Format::kRgb, Format::kGrey, Format::kNv12})
      pictures(format);
    return 0;
  }
  for (int rows : {1, 7, 130}) {
    for (int width : {1, 33, 512}) distances(rows, width, rows == 7);
  }
}
