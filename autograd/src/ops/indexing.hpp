// compute::gather and its transpose, with history. Each is the other's derivative.
#pragma once

#include "autograd/internal/graph.hpp"

namespace tare::detail {

/// `also_saved` is what PyTorch's op keeps beyond the index.
Tensor take(const char* name, const Tensor& x, std::int64_t dim, const Tensor& index, const Tensor& also_saved = {});
Tensor scatter_sum(const Tensor& values, std::int64_t dim, const Tensor& index, const Shape& sizes);
/// A list of positions along `dim`, expanded to pick whole slices of a tensor of the given sizes.
Tensor slices_at(const Tensor& positions, std::int64_t dim, Shape sizes);

}  // namespace tare::detail
