#pragma once

#include "kernels/src/backend.hpp"

namespace tare::detail {

/// Whether it is the fastest way, given images with their channels last.
bool suits_unfolding(const Convolve& job);

/// For images with their channels last, in one group, as matrix products by `backend`.
void convolve_unfolded(Backend& backend, const Convolve& job);

}  // namespace tare::detail
