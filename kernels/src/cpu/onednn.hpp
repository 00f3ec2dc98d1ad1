// The work that oneDNN does better. Each function returns false, having done nothing, if tare was built without
// oneDNN or the job does not suit it.
#pragma once

#include "kernels/src/backend.hpp"
#include "kernels/src/cpu/gemm.hpp"

namespace tare::detail::onednn {

bool multiply(const Gemm<float>& gemm);
bool convolve(const Convolve& job);

}  // namespace tare::detail::onednn
