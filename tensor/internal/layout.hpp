// From shapes and strides to the loops that kernels run.
#pragma once

#include <span>

#include <tare/kernels/scalar.hpp>

#include "kernels/internal/backend.hpp"
#include "tensor/internal/array.hpp"

namespace tare::detail::compute {

/// Adds an inner loop, merged with the one before where one stride serves both.
inline void append_axis(Axes& axes, std::int64_t size, std::int64_t stride) {
  if (size == 1 && !axes.empty()) return;
  if (!axes.empty() && (axes.back().size == 1 || axes.back().stride == size * stride)) {
    axes.back() = {axes.back().size * size, stride};
  } else {
    axes.push_back({size, stride});
  }
}

Shape broadcast_sizes(const Shape& a, const Shape& b);

/// The dims of `sizes`, outermost in memory first, as PyTorch lays out a result: the first array with a view on two
/// dims decides their order.
Shape memory_order(const Shape& sizes, std::span<const Array* const> arrays);
/// Empty for a contiguous array, which stands for the plain order.
Shape memory_order(const Array& array);
/// Dense strides with the dims in that order.
Shape strides_in_order(const Shape& sizes, const Shape& order);

/// Those of `like` if it is dense, and otherwise dense ones with its dims in the same order in memory.
Shape dense_strides(const Array& like);

/// Dense strides, plain or with dim 1 innermost. The latter needs 4 dims.
Shape format_strides(const Shape& sizes, bool channels_last);
/// Whether the strides say channels last, by PyTorch's rule, which reads those of dims of size 1 too.
bool suggests_channels_last(const Array& array);
bool has_format(const Array& array, bool channels_last);

/// Uninitialised and dense, with its dims in the same order in memory as `like`.
Array empty_like(const Array& like, Dtype dtype, Device device);
inline Array empty_like(const Array& like) { return empty_like(like, like.dtype(), like.device()); }

/// Describes `array`, broadcast to `sizes` and visited with the dims in `order`, or plainly if that is empty.
void describe(Strided& operand, const Array& array, const Shape& sizes, std::int64_t numel, const Shape& order);
/// Describes a number, repeated. The operand points at `number`.
void describe(Strided& operand, const Scalar& number, std::int64_t numel);
Strided strided(const Array& array, const Shape& order = {});

}  // namespace tare::detail::compute
