#include "tensor/internal/views.hpp"

#include <algorithm>

#include "base/internal/fail.hpp"

namespace tare::detail::compute {

Shape infer_sizes(const Shape& sizes, std::int64_t numel) {
  Shape result = sizes;
  std::int64_t* open = std::find(result.begin(), result.end(), -1);
  if (std::count(sizes.begin(), sizes.end(), -1) > 1) fail("the shape {} has more than one -1; give the others", sizes);
  if (open != result.end()) *open = 1;
  const std::int64_t known = checked_numel(result);
  if (open == result.end() ? known != numel : known == 0 || numel % known != 0) {
    fail("the shape {} does not fit a tensor of {} elements; the sizes must multiply to that", sizes, numel);
  }
  if (open != result.end()) *open = numel / known;
  return result;
}

std::optional<Array> try_view(const Array& array, const Shape& sizes) {
  Shape strides = contiguous_strides(sizes);
  // From the innermost dim outward, each new dim takes its share of a stretch that has one even stride.
  std::int64_t old_dim = array.dim();
  std::int64_t left = 1;
  std::int64_t stride = 1;
  for (std::size_t d = sizes.size(); !array.is_contiguous() && d-- > 0;) {
    while (left % sizes[d] != 0) {
      if (array.size(--old_dim) == 1) continue;
      if (left == 1) stride = array.stride(old_dim);
      if (array.stride(old_dim) != stride * left) return std::nullopt;
      left *= array.size(old_dim);
    }
    strides[d] = stride;
    stride *= sizes[d];
    left /= sizes[d];
  }
  return array.view(sizes, std::move(strides), array.offset());
}

Array permute(const Array& array, const Shape& dims) {
  Shape sizes;
  Shape strides;
  std::uint64_t seen = 0;
  for (const std::int64_t given : dims) {
    const std::int64_t dim = wrap_dim(given, array.dim());
    if (std::ssize(dims) != array.dim() || (seen >> dim & 1) != 0) break;
    seen |= std::uint64_t{1} << dim;
    sizes.push_back(array.size(dim));
    strides.push_back(array.stride(dim));
  }
  if (sizes.size() != dims.size() || std::ssize(dims) != array.dim()) {
    fail("the order {} does not fit the shape {}; name each of its dims once", dims, array.sizes());
  }
  return array.view(std::move(sizes), std::move(strides), array.offset());
}

Array transpose(const Array& array, std::int64_t first, std::int64_t second) {
  first = wrap_dim(first, array.dim());
  second = wrap_dim(second, array.dim());
  if (first == second) return array;
  Shape sizes = array.sizes();
  Shape strides = array.strides();
  std::swap(sizes[first], sizes[second]);
  std::swap(strides[first], strides[second]);
  return array.view(std::move(sizes), std::move(strides), array.offset());
}

Array expand(const Array& array, const Shape& sizes) {
  const std::int64_t added = std::ssize(sizes) - array.dim();
  Shape result = sizes;
  Shape strides;
  strides.resize(sizes.size(), 0);
  for (std::int64_t d = 0; d < array.dim(); ++d) {
    if (added >= 0 && (sizes[added + d] == -1 || sizes[added + d] == array.size(d))) {
      result[added + d] = array.size(d);
      strides[added + d] = array.stride(d);
    } else if (added < 0 || array.size(d) != 1) {
      fail("the shape {} cannot be broadcast to {}; only sizes of 1 and new leading dims can grow", array.sizes(),
           sizes);
    }
  }
  return array.view(std::move(result), std::move(strides), array.offset());
}

Array unsqueeze(const Array& array, std::int64_t dim) {
  dim = wrap_dim(dim, array.dim() + 1);
  Shape sizes = array.sizes();
  Shape strides = array.strides();
  sizes.insert_at(dim, 1);
  strides.insert_at(dim, dim < array.dim() ? array.size(dim) * array.stride(dim) : 1);
  return array.view(std::move(sizes), std::move(strides), array.offset());
}

Array select(const Array& array, std::int64_t dim, std::int64_t index) {
  dim = existing_dim(dim, array.dim());
  const std::int64_t size = array.size(dim);
  if (index < -size || index >= size) {
    fail("the index {} is out of range for dim {} of the shape {}; it must be at least {} and below {}", index, dim,
         array.sizes(), -size, size);
  }
  Shape sizes = array.sizes();
  Shape strides = array.strides();
  sizes.erase_at(dim);
  strides.erase_at(dim);
  const std::int64_t offset = array.offset() + (index < 0 ? index + size : index) * array.stride(dim);
  return array.view(std::move(sizes), std::move(strides), offset);
}

Array slice(const Array& array, std::int64_t dim, std::int64_t start, std::int64_t end, std::int64_t step) {
  dim = existing_dim(dim, array.dim());
  if (step <= 0) fail("the step is {}, but must be positive", step);
  const std::int64_t size = array.size(dim);
  const auto clip = [&](std::int64_t at) { return std::clamp<std::int64_t>(at < 0 ? at + size : at, 0, size); };
  const std::int64_t length = clip(end) - clip(start);
  Shape sizes = array.sizes();
  Shape strides = array.strides();
  sizes[dim] = length <= 0 ? 0 : (length - 1) / step + 1;
  strides[dim] *= std::min(step, size + 1);
  return array.view(std::move(sizes), std::move(strides), array.offset() + clip(start) * array.stride(dim));
}

}  // namespace tare::detail::compute
