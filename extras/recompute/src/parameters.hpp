#pragma once

#include "autograd/internal/tensor_impl.hpp"

namespace tare::detail {

/// Parameters and buffers stay on their device in any case, so packing them would gain nothing.
inline bool is_of_model(const Tensor& tensor) { return array_of(tensor).storage().use() == memory::Use::Parameter; }

}  // namespace tare::detail
