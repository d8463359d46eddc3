#pragma once

#include <math.h>

#include <cstdint>

struct __half {
  uint16_t bits;
};

inline float __half2float(__half value) {
  const int exponent = value.bits >> 10 & 31, fraction = value.bits & 1023;
  const float normal = ldexpf(exponent ? 1024 + fraction : 2 * fraction, exponent - 25);
  const float magnitude = exponent < 31 ? normal : fraction ? NAN : INFINITY;
  return value.bits >> 15 ? -magnitude : magnitude;
}
