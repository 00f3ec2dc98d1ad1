#pragma once

#include "kernels/internal/backend.hpp"

namespace tare::detail {

/// The gradient of a depthwise convolution by its weights, from images with their channels last.
void depthwise_weight_gradient(const Convolve& job);

}  // namespace tare::detail
