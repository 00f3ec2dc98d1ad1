#pragma once

#include "tensor/internal/array.hpp"

namespace tare::detail::compute {

/// a b + bias, for two matrices or two equally long batches of them. The bias is broadcast, and may be undefined.
Array matmul(const Array& a, const Array& b, const Array& bias);

}  // namespace tare::detail::compute
