// Declares the CPU kernel that cuts and measures the faces' views.
#pragma once

#include "quality/quality.h"

namespace edgefas {

// Writes (views, count, size, size, 3) pixels, and measures each face while its view is in cache.
void cut_views_cpu(const Frame& frame, const Face* faces, int64_t count,
                   const ViewGeometry& geometry, uint8_t* views, Quality* qualities, int threads);

}  // namespace edgefas
