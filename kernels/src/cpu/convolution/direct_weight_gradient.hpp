#pragma once

#include "kernels/internal/window.hpp"

namespace tare::detail {

/// Of a convolution of planar images. For float and double.
template <class T>
void weight_gradient(const Convolution& conv, const T* grad, const T* in, T* out);

}  // namespace tare::detail
