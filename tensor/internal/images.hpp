// Convolution and pooling of [batch, channels, rows, columns]. Each is planned once, with all its checks, and the
// plan then serves the forward and the backward.
#pragma once

#include "kernels/internal/window.hpp"
#include "tensor/internal/array.hpp"
#include "tensor/internal/reduce.hpp"

namespace tare::detail::compute {

/// Each has one number for both sides of the image, or two.
struct Sliding {
  Shape stride;
  Shape padding;
  Shape dilation;
};

Convolution plan_convolution(const Array& in, const Array& weight, const Array& bias, const Sliding& sliding,
                             std::int64_t groups);
/// The convolution whose input gradient is the transposed one that is asked for.
Convolution plan_transposed(const Array& in, const Array& weight, const Array& bias, const Sliding& sliding,
                            const Shape& output_padding, std::int64_t groups);
Array convolve(const Convolution& conv, const Array& in, const Array& weight, const Array& bias);
Array convolve_backward_input(const Convolution& conv, const Array& grad, const Array& weight);
Array convolve_backward_weight(const Convolution& conv, const Array& grad, const Array& in);

/// An empty stride means the kernel's size.
Pooling plan_pooling(const Array& in, const Shape& kernel, const Sliding& sliding, bool ceil_mode);
Pooling plan_adaptive_pooling(const Array& in, const Shape& output_size);
Extremes max_pool(const Pooling& pool, const Array& in);
Array max_pool_backward(const Pooling& pool, const Array& grad, const Array& indices);
Array average_pool(const Pooling& pool, const Array& in);
Array average_pool_backward(const Pooling& pool, const Array& grad);

}  // namespace tare::detail::compute
