#pragma once

#include "tensor/internal/array.hpp"

namespace tare::detail::compute {

/// The positions along `dim` of the first `kept` elements in sorted order. Equal ones keep their order.
Array sorted_positions(const Array& in, std::int64_t dim, std::int64_t kept, bool descending);
/// Running sums, from the end if `reversed`.
Array scan(const Array& in, std::int64_t dim, bool reversed);

}  // namespace tare::detail::compute
