#pragma once

#include <span>

#include "kernels/internal/taps.hpp"
#include "tensor/internal/array.hpp"

namespace tare::detail::compute {

/// Pads or upsamples, or if transposed gives the gradient of that, into a contiguous array. `dims` go from the last.
Array resample(const Array& in, std::span<const Taps> dims, bool transposed);

}  // namespace tare::detail::compute
