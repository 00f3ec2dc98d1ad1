// Where windows tile a planar image, each is one row of a plain product. The general way would take a pass for each
// tap.
#pragma once

#include "kernels/internal/backend.hpp"

namespace tare::detail {

/// Whether the job is for the features of such a convolution, or for the image's gradient.
bool cuts_patches(const Convolve& job);

void convolve_patches(const Convolve& job);

}  // namespace tare::detail
