#pragma once

#include "tensor/internal/array.hpp"

namespace tare::detail::compute {

/// Softmax, or its logarithm, along a dim that is already wrapped.
Array softmax(const Array& in, std::int64_t dim, bool log);
Array softmax_backward(const Array& grad, const Array& result, std::int64_t dim, bool log);

}  // namespace tare::detail::compute
