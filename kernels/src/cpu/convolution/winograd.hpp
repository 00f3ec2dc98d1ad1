#pragma once

#include "kernels/internal/window.hpp"

namespace tare::detail {

bool suits_winograd(const Convolution& conv);

/// A float32 convolution of planar images, into dense ones. False, if it is not one that this is good for; then `out`
/// may hold anything.
bool convolve_by_winograd(const Convolution& conv, const float* in, const float* weight, const float* bias, float* out);

}  // namespace tare::detail
