#include "tensor/internal/layout.hpp"

#include <algorithm>

#include "base/internal/fail.hpp"

namespace tare::detail::compute {
namespace {

/// The array's stride along a dim of the shape that it is broadcast to.
std::int64_t broadcast_stride(const Array& array, const Shape& sizes, std::int64_t dim) {
  const std::int64_t own = dim - (std::ssize(sizes) - array.dim());
  return own < 0 || array.size(own) != sizes[dim] ? 0 : array.stride(own);
}

}  // namespace

Shape broadcast_sizes(const Shape& a, const Shape& b) {
  const Shape& shorter = a.size() < b.size() ? a : b;
  Shape sizes = a.size() < b.size() ? b : a;
  std::int64_t* aligned = sizes.end() - shorter.size();
  for (std::size_t d = 0; d < shorter.size(); ++d) {
    if (aligned[d] == 1) aligned[d] = shorter[d];
    if (shorter[d] != 1 && shorter[d] != aligned[d]) {
      fail("the shapes {} and {} do not broadcast; from the last dim backward, sizes must be equal or 1", a, b);
    }
  }
  return sizes;
}

Shape memory_order(const Shape& sizes, std::span<const Array* const> arrays) {
  enum class Verdict { Outside, Inside, Unknown };
  const auto compare = [&](std::int64_t dim, std::int64_t other) {
    for (const Array* array : arrays) {
      const std::int64_t mine = broadcast_stride(*array, sizes, dim);
      const std::int64_t theirs = broadcast_stride(*array, sizes, other);
      if (mine == 0 || theirs == 0) continue;
      if (mine != theirs) return mine > theirs ? Verdict::Outside : Verdict::Inside;
      if (sizes[dim] < sizes[other]) return Verdict::Inside;
    }
    return Verdict::Unknown;
  };
  // An insertion sort, because broadcast dims leave the order partial.
  Shape order = sizes;
  for (std::int64_t dim = std::ssize(sizes); dim-- > 0;) {
    order[dim] = dim;
    for (std::int64_t at = dim, next = dim + 1; next < std::ssize(sizes); ++next) {
      const Verdict verdict = compare(dim, order[next]);
      if (verdict == Verdict::Outside) break;
      if (verdict == Verdict::Inside) std::swap(order[std::exchange(at, next)], order[next]);
    }
  }
  return order;
}

Shape memory_order(const Array& array) {
  const Array* const only = &array;
  return array.is_contiguous() ? Shape() : memory_order(array.sizes(), {&only, 1});
}

Shape strides_in_order(const Shape& sizes, const Shape& order) {
  checked_numel(sizes);
  Shape strides = sizes;
  std::int64_t stride = 1;
  for (std::size_t i = order.size(); i-- > 0;) {
    strides[order[i]] = stride;
    stride *= std::max<std::int64_t>(sizes[order[i]], 1);
  }
  return strides;
}

Shape dense_strides(const Array& like) {
  return like.is_dense() ? like.strides() : strides_in_order(like.sizes(), memory_order(like));
}

Shape format_strides(const Shape& sizes, bool channels_last) {
  if (channels_last && sizes.size() != 4) {
    fail("the shape {} cannot be channels last; it must be [batch, channels, rows, columns]", sizes);
  }
  checked_numel(sizes);
  return channels_last ? strides_in_order(sizes, {0, 2, 3, 1}) : contiguous_strides(sizes);
}

bool suggests_channels_last(const Array& array) {
  if (array.dim() != 4 || array.numel() == 0 || array.stride(1) == 0) return false;
  std::int64_t least = 0;
  for (const int dim : {1, 3, 2, 0}) {
    if (array.stride(dim) < least || (dim == 0 && least == array.stride(1))) return false;
    least = array.stride(dim) * array.size(dim);
  }
  return true;
}

bool has_format(const Array& array, bool channels_last) {
  if (!channels_last) return array.is_contiguous();
  return array.dim() == 4 && array.has_layout_of(array.view(array.sizes(), format_strides(array.sizes(), true), 0));
}

Array empty_like(const Array& like, Dtype dtype, Device device) {
  return {like.sizes(), dense_strides(like), dtype, device};
}

void describe(Strided& operand, const Array& array, const Shape& sizes, std::int64_t numel, const Shape& order) {
  operand.data = array.data();
  operand.dtype = array.dtype();
  if (order.empty() && array.is_contiguous() && array.numel() == numel) return operand.axes.push_back({numel, 1});
  operand.axes.push_back({1, 1});
  for (std::int64_t i = 0; i < std::ssize(sizes); ++i) {
    const std::int64_t dim = order.empty() ? i : order[i];
    append_axis(operand.axes, sizes[dim], broadcast_stride(array, sizes, dim));
  }
}

void describe(Strided& operand, const Scalar& number, std::int64_t numel) {
  static_assert(std::is_standard_layout_v<Scalar>, "a Scalar starts with its double or int64");
  operand.data = const_cast<Scalar*>(&number);
  operand.dtype = promote(number.type(), kInt64);
  operand.on_host = true;
  operand.axes.push_back({numel, 0});
}

Strided strided(const Array& array, const Shape& order) {
  Strided operand;
  describe(operand, array, array.sizes(), array.numel(), order);
  return operand;
}

}  // namespace tare::detail::compute
