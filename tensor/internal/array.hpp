// An Array says how to read a storage as a tensor. The element [i, j] lies `offset + i * strides[0] + j * strides[1]`
// elements into the storage. A transpose or a slice is only another Array on the same storage, which is why a view of
// one row keeps the whole block alive.
#pragma once

#include <cstdint>

#include <tare/kernels/dtype.hpp>
#include <tare/kernels/shape.hpp>

#include "tensor/internal/storage.hpp"

namespace tare::detail {

inline constexpr std::int64_t kMaxDims = 64;

/// The data of a tensor, with no history. Copying an Array copies no elements, and adds an owner to the storage.
class Array {
 public:
  Array() = default;
  /// Allocates a contiguous array. No constructor sets the elements.
  Array(const Shape& sizes, Dtype dtype, Device device);
  /// Allocates as much as the strides need.
  Array(const Shape& sizes, const Shape& strides, Dtype dtype, Device device);
  struct SameLayout {};
  /// Allocates an array like another, for which is_plain() holds.
  Array(SameLayout /*tag*/, const Array& like, Dtype dtype)
      : storage_(Ref<Storage>::adopt(new Storage(like.numel_ * element_size(dtype), like.device_))),
        numel_(like.numel_),
        sizes_(like.sizes_),
        strides_(like.strides_),
        dtype_(dtype),
        device_(like.device_) {}
  /// Borrows host memory that the user owns.
  Array(void* data, const Shape& sizes, const Shape& strides, Dtype dtype);

  /// Reads the start of a storage as `count` elements in a row.
  Array(Ref<Storage> storage, std::int64_t count, Dtype dtype, Device device)
      : storage_(std::move(storage)), numel_(count), sizes_(count), strides_(1), dtype_(dtype), device_(device) {}

  /// Allocates in page-locked host memory.
  static Array pinned(const Shape& sizes, const Shape& strides, Dtype dtype);

  /// Another array on the same storage. The caller keeps it within bounds.
  Array view(Shape sizes, Shape strides, std::int64_t offset) const;

  /// The same sizes and strides on another storage, or on none.
  Array with_storage(Ref<Storage> storage) const {
    Array result = *this;
    result.storage_ = std::move(storage);
    return result;
  }

  bool defined() const { return static_cast<bool>(storage_); }
  Storage& storage() const { return *storage_; }
  bool shares_storage(const Array& other) const { return storage_ == other.storage_; }
  const Shape& sizes() const { return sizes_; }
  const Shape& strides() const { return strides_; }
  std::int64_t size(std::int64_t dim) const { return sizes_[dim]; }
  std::int64_t stride(std::int64_t dim) const { return strides_[dim]; }
  std::int64_t dim() const { return static_cast<std::int64_t>(sizes_.size()); }
  std::int64_t offset() const { return offset_; }
  std::int64_t numel() const { return numel_; }
  std::size_t nbytes() const { return numel_ * element_size(dtype_); }
  Dtype dtype() const { return dtype_; }
  Device device() const { return device_; }

  /// The first element; null if the array is undefined or its storage empty.
  void* data() const {
    char* start = defined() ? static_cast<char*>(storage_->allocation().data) : nullptr;
    return start == nullptr ? nullptr : start + offset_ * element_size(dtype_);
  }

  bool is_contiguous() const { return contiguous_; }
  /// Whether it is contiguous, not empty, and has the usual strides even in dims of size 1.
  bool is_plain() const {
    std::int64_t stride = 1;
    for (std::size_t d = sizes_.size(); d-- > 0; stride *= sizes_[d]) {
      if (strides_[d] != stride) return false;
    }
    return numel_ > 0;
  }
  bool is_aligned() const { return offset_ * element_size(dtype_) % 16 == 0; }
  /// Whether it would be contiguous with its dims in some other order, as a transpose is.
  bool is_dense() const;
  /// Whether a dim was expanded, so that several elements are one in memory.
  bool is_expanded() const;
  /// Whether both visit memory alike. The strides of dims of size 1 do not matter.
  bool has_layout_of(const Array& other) const;
  /// How many elements of the storage lie from its first to its last.
  std::int64_t extent() const;

 private:
  void measure();

  Ref<Storage> storage_;
  std::int64_t offset_ = 0;
  std::int64_t numel_ = 0;
  Shape sizes_;
  Shape strides_;
  Dtype dtype_ = kFloat32;
  Device device_;
  bool contiguous_ = true;
};

/// For an operand that is left out.
inline const Array kNoArray;

/// Refuses a negative size, too many dims, and a product that overflows.
std::int64_t checked_numel(const Shape& sizes);
Shape contiguous_strides(const Shape& sizes);

/// A dim counted from the end if negative. A 0-d tensor takes 0 and -1.
std::int64_t wrap_dim(std::int64_t dim, std::int64_t dims);
/// The same, but a 0-d tensor takes none.
std::int64_t existing_dim(std::int64_t dim, std::int64_t dims);

/// For an op whose result cannot be made up: refuses meta.
void require_values(const Array& array);
void require_floating(const Array& array, const char* role);
/// For the operands of an op that does not promote. An undefined `other` passes.
void require_alike(const Array& array, const Array& other);
void require_same_device(Device a, Device b);

}  // namespace tare::detail
