#pragma once

#include "kernels/src/backend.hpp"

namespace tare::detail::onednn {

/// For images with their channels last, where oneDNN needs no rearranging and is the faster. False, with nothing done,
/// if tare was built without it or the job does not suit it.
bool convolve(const Convolve& job);

}  // namespace tare::detail::onednn
