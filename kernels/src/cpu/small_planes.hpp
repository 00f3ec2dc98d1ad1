#pragma once

#include "kernels/internal/taps.hpp"

namespace tare::detail {

/// Pads or upsamples many small planes of floats. It declines other jobs, and those whose taps lie too far apart.
template <class T>
bool resample_small_planes(const Resampling& job, const T* image, T* result);

}  // namespace tare::detail
