// Where windows tile a planar image, each is one row of a plain product. The general way would take a pass for each
// tap.
#pragma once

#include "kernels/src/backend.hpp"

namespace tare::detail {

bool cuts_patches(const Convolution& conv);

/// Gives the features of such a convolution, or the image's gradient.
void convolve_patches(const Convolve& job);

}  // namespace tare::detail
