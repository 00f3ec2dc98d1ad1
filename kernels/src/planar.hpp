#pragma once

#include "kernels/src/backend.hpp"

namespace tare::detail {

class Allocator;

/// Runs a channels-last convolution for a kernel that takes only planar buffers, through copies from `workspace`.
void convolve_through_planar(Backend& backend, Allocator& workspace, int stream, const Convolve& job,
                             bool keeps_weight = false);

}  // namespace tare::detail
