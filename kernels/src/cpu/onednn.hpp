// The work that oneDNN does better. Each function returns false, having done nothing, if tare was built without
// oneDNN or the job does not suit it.
#pragma once

#include "kernels/src/cpu/gemm.hpp"
#include "kernels/src/window.hpp"

namespace tare::detail::onednn {

bool multiply(const Gemm<float>& gemm);
bool convolve(const Convolution& conv, const void* in, const void* weight, const void* bias, void* out);
bool convolve_backward_input(const Convolution& conv, const void* grad, const void* weight, void* out);
bool convolve_backward_weight(const Convolution& conv, const void* grad, const void* in, void* out);

}  // namespace tare::detail::onednn
