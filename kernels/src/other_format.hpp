#pragma once

#include "kernels/internal/backend.hpp"

namespace tare::detail {

class Allocator;

/// Runs a channels-last convolution as a planar one, or the reverse, on copies from `workspace`.
void convolve_in_other_format(Backend& backend, Allocator& workspace, int stream, const Convolve& job);

}  // namespace tare::detail
