// Every op that indexes is one of these two. To take whole rows, expand the index: the kernel then moves them whole.
#pragma once

#include "tensor/internal/array.hpp"

namespace tare::detail::compute {

/// out[i][j] = in[index[i][j]][j], for dim 0. The result has the shape of the index.
Array gather(const Array& in, std::int64_t dim, const Array& index);
/// The transpose of gather: zeros of the given shape, with out[index[i][j]][j] += values[i][j].
Array scatter_sum(const Array& values, std::int64_t dim, const Array& index, const Shape& sizes);

/// Refuses an index that is not int64, or is on another device than what it indexes.
void require_index(const Array& index, Device device);

}  // namespace tare::detail::compute
