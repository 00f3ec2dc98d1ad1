#include "tensor/internal/array.hpp"

#include <algorithm>

#include "base/internal/fail.hpp"
#include "memory/internal/caching_allocator.hpp"
#include "memory/internal/devices.hpp"

namespace tare::detail {
namespace {

/// Below this, a count of bytes cannot overflow either.
constexpr std::int64_t kMaxElements = std::int64_t{1} << 59;

}  // namespace

std::int64_t checked_numel(const Shape& sizes) {
  if (std::ssize(sizes) > kMaxDims) fail("a tensor can have at most {} dims, not {}", kMaxDims, sizes.size());
  std::int64_t product = 1;
  bool empty = false;
  for (const std::int64_t size : sizes) {
    if (size < 0) fail("the shape {} has a negative size; sizes must be 0 or more", sizes);
    empty = empty || size == 0;
    if (size > 0 && (__builtin_mul_overflow(product, size, &product) || product > kMaxElements)) {
      fail("the shape {} overflows: a tensor can have at most 2^59 elements", sizes);
    }
  }
  return empty ? 0 : product;
}

Shape contiguous_strides(const Shape& sizes) {
  Shape strides = sizes;
  std::int64_t stride = 1;
  for (std::size_t d = sizes.size(); d-- > 0;) {
    strides[d] = stride;
    stride *= std::max<std::int64_t>(sizes[d], 1);
  }
  return strides;
}

Array::Array(const Shape& sizes, Dtype dtype, Device device)
    : numel_(checked_numel(sizes)), sizes_(sizes), strides_(contiguous_strides(sizes)), dtype_(dtype), device_(device) {
  storage_ = Ref<Storage>::adopt(new Storage(nbytes(), device));
}

Array::Array(const Shape& sizes, const Shape& strides, Dtype dtype, Device device)
    : sizes_(sizes), strides_(strides), dtype_(dtype), device_(device) {
  measure();
  storage_ = Ref<Storage>::adopt(new Storage(extent() * element_size(dtype), device));
}

Array::Array(void* data, const Shape& sizes, const Shape& strides, Dtype dtype)
    : sizes_(sizes), strides_(strides), dtype_(dtype) {
  measure();
  storage_ = Ref<Storage>::adopt(new Storage(data, extent() * element_size(dtype)));
}

Array Array::pinned(const Shape& sizes, const Shape& strides, Dtype dtype) {
  Array result(nullptr, sizes, strides, dtype);
  result.storage_ =
      Ref<Storage>::adopt(new Storage(result.extent() * element_size(dtype), pinned_allocator(), 0, true));
  return result;
}

Array Array::view(Shape sizes, Shape strides, std::int64_t offset) const {
  Array result;
  result.storage_ = storage_;
  result.offset_ = offset;
  result.sizes_ = std::move(sizes);
  result.strides_ = std::move(strides);
  result.dtype_ = dtype_;
  result.device_ = device_;
  result.measure();
  return result;
}

void Array::measure() {
  numel_ = checked_numel(sizes_);
  std::int64_t expected = 1;
  for (std::size_t d = sizes_.size(); numel_ > 0 && d-- > 0; expected *= sizes_[d]) {
    if (sizes_[d] != 1 && strides_[d] != expected) contiguous_ = false;
  }
}

bool Array::is_dense() const {
  if (contiguous_) return true;
  for (std::int64_t covered = 1; covered < numel_;) {
    std::int64_t d = 0;
    while (d < dim() && (sizes_[d] == 1 || strides_[d] != covered)) ++d;
    if (d == dim()) return false;
    covered *= sizes_[d];
  }
  return true;
}

bool Array::is_expanded() const {
  for (std::int64_t d = 0; !contiguous_ && d < dim(); ++d) {
    if (sizes_[d] > 1 && strides_[d] == 0) return true;
  }
  return false;
}

bool Array::has_layout_of(const Array& other) const {
  if (sizes_ != other.sizes_) return false;
  for (std::int64_t d = 0; numel_ > 0 && d < dim(); ++d) {
    if (sizes_[d] > 1 && strides_[d] != other.strides_[d]) return false;
  }
  return true;
}

std::int64_t Array::extent() const {
  if (contiguous_) return numel_;
  std::int64_t last = 0;
  for (std::int64_t d = 0; d < dim(); ++d) last += (sizes_[d] - 1) * strides_[d];
  return last + 1;
}

std::int64_t wrap_dim(std::int64_t dim, std::int64_t dims) {
  const std::int64_t range = std::max<std::int64_t>(dims, 1);
  if (dim < -range || dim >= range) {
    fail("dim {} is out of range for a tensor of {} dims; use {} to {}", dim, dims, -range, range - 1);
  }
  return dim < 0 ? dim + range : dim;
}

std::int64_t existing_dim(std::int64_t dim, std::int64_t dims) {
  if (dims == 0) fail("a 0-d tensor has no dim {}; read it with .item(), or unsqueeze(0) it", dim);
  return wrap_dim(dim, dims);
}

void require_values(const Array& array) {
  if (array.device().is_meta())
    fail(
        "it depends on the values, and so cannot run on meta, which has none; use sim, or leave it out of the "
        "rehearsal");
}

void require_floating(const Array& array, const char* role) {
  if (!is_floating_point(array.dtype())) {
    fail("the {} is {}, but must be floating point; convert it with .to(tare::kFloat32)", role, array.dtype());
  }
}

void require_same_device(Device a, Device b) {
  if (a != b) fail("the tensors are on different devices, {} and {}; move one with .to(device)", a, b);
}

void require_alike(const Array& array, const Array& other) {
  if (!other.defined()) return;
  require_same_device(array.device(), other.device());
  if (array.dtype() != other.dtype()) {
    fail("the tensors have different dtypes, {} and {}; convert one with .to(dtype)", array.dtype(), other.dtype());
  }
}

}  // namespace tare::detail
