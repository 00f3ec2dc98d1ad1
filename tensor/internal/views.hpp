// New windows on an array's storage. None of them copies. Dims may be negative.
#pragma once

#include <optional>

#include "tensor/internal/array.hpp"

namespace tare::detail::compute {

/// `sizes` with its one -1, if any, worked out so that the product is `numel`.
Shape infer_sizes(const Shape& sizes, std::int64_t numel);
/// Nothing, if the strides cannot express these sizes, which must have the array's product.
std::optional<Array> try_view(const Array& array, const Shape& sizes);

Array permute(const Array& array, const Shape& dims);
Array transpose(const Array& array, std::int64_t first, std::int64_t second);
/// A size of -1 keeps the dim as it is.
Array expand(const Array& array, const Shape& sizes);
Array unsqueeze(const Array& array, std::int64_t dim);
Array select(const Array& array, std::int64_t dim, std::int64_t index);
/// As in Python: negative bounds count from the end, and bounds outside the dim are clipped.
Array slice(const Array& array, std::int64_t dim, std::int64_t start, std::int64_t end, std::int64_t step = 1);

}  // namespace tare::detail::compute
