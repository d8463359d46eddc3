// Defines the measures of a capture's quality, which are taken on the face view.
#pragma once

#include "views/views.h"

namespace edgefas {

// One row of the float arrays that Python sees.
struct Quality {
  float brightness;    // mean luma, 0 to 255
  float glare;         // share of pixels that are overexposed
  float sharpness;     // mean |Laplacian| over the luma's standard deviation
  float noise;         // Immerkaer's estimate of the noise's sigma, in luma levels
  float colour;        // mean difference between neighbouring channels
  float visible;       // share of the box that lies in the frame
  float surroundings;  // side of the context that lies in the frame, in face sizes
};
constexpr int kQualityFloats = sizeof(Quality) / sizeof(float);

enum Sum { kLuma, kLumaSquared, kBurnt, kLaplacian, kResidual, kColour, kSums };
constexpr int kQualityBorder = 2;  // the filters' reach

EDGEFAS_SHARED int luma_of(const uint8_t* bgr) {
  return (29 * bgr[0] + 150 * bgr[1] + 77 * bgr[2] + 128) >> 8;
}

EDGEFAS_SHARED int magnitude(int value) { return value < 0 ? -value : value; }

// Adds one pixel; luma(dx, dy) gives its neighbours. A row's sums fit 32 bits.
template <class Luma>
EDGEFAS_SHARED void add_pixel(const uint8_t* bgr, Luma luma, int32_t (&sums)[kSums]) {
  const int centre = luma(0, 0);
  const int sides = luma(-1, 0) + luma(1, 0) + luma(0, -1) + luma(0, 1);
  const int corners = luma(-1, -1) + luma(1, -1) + luma(-1, 1) + luma(1, 1);
  sums[kLuma] += centre;
  sums[kLumaSquared] += centre * centre;
  sums[kBurnt] += centre >= 245;
  sums[kLaplacian] += magnitude(luma(-2, 0) + luma(2, 0) + luma(0, -2) + luma(0, 2) - 4 * centre);
  sums[kResidual] += magnitude(corners - 2 * sides + 4 * centre);
  sums[kColour] += magnitude(bgr[0] - bgr[1]) + magnitude(bgr[1] - bgr[2]);
}

EDGEFAS_SHARED Quality summarise(const unsigned long long* sums, const ViewGeometry& geometry,
                                 const Face& face, const Plane& plane) {
  const int side = geometry.size - 2 * kQualityBorder;
  float mean[kSums];
  for (int i = 0; i < kSums; ++i) mean[i] = static_cast<float>(sums[i]) / (side * side);
  const float contrast = sqrtf(fmaxf(mean[kLumaSquared] - mean[kLuma] * mean[kLuma], 1));
  const float box = fmaxf(face.width * face.height, 1e-6f);
  const float context = context_region(face, geometry.context, plane).area();
  return {mean[kLuma],
          mean[kBurnt],
          mean[kLaplacian] / contrast,
          mean[kResidual] * 0.2089f,  // sqrt(pi / 2) / 6
          mean[kColour] / 2,
          face_region(face, plane).area() / box,
          geometry.count > 1 ? sqrtf(context / box) : 0};
}

Quality quality_cpu(const uint8_t* view, const ViewGeometry& geometry, const Face& face,
                    const Plane& plane);

}  // namespace edgefas
