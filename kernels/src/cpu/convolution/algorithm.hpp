#pragma once

#include "kernels/internal/backend.hpp"

namespace tare::detail {

/// The first works on planar images, and the others with the channels last.
enum class ConvolutionWay : std::uint8_t { Planar, Unfolded, Depthwise, OneDnn };

/// Which is likely the fastest, counting the copies if the images are in the other format.
ConvolutionWay way_of(const Convolve& job);

}  // namespace tare::detail
