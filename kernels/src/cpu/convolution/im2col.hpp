#pragma once

#include "kernels/internal/backend.hpp"

namespace tare::detail {

/// For images with their channels last, in one group, as matrix products by `backend`.
void convolve_unfolded(Backend& backend, const Convolve& job);

}  // namespace tare::detail
