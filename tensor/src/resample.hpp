#pragma once

#include <span>

#include "kernels/src/taps.hpp"
#include "tensor/src/array.hpp"

namespace tare::detail::compute {

/// Whether resample() should read this image with its channels last, and give its gradient so.
bool resamples_channels_last(const Array& image, std::span<const Taps> dims);

/// Pads or upsamples into a contiguous array, or if transposed gives the gradient of that. `dims` go from the last.
Array resample(const Array& in, std::span<const Taps> dims, bool channels_last, bool transposed);

}  // namespace tare::detail::compute
