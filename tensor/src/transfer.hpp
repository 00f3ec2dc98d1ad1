// Copies to, from and between GPUs.
#pragma once

#include "tensor/internal/array.hpp"

namespace tare::detail::compute {

/// Both are dense, and have one dtype and layout. Unless `non_blocking`, the host's side may be read or reused as
/// soon as this returns.
void transfer(const Array& out, const Array& in, bool non_blocking);

}  // namespace tare::detail::compute
