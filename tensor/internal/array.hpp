#pragma once

#include <cstdint>

#include <tare/kernels/dtype.hpp>
#include <tare/kernels/shape.hpp>

#include "tensor/internal/storage.hpp"

namespace tare::detail {

inline constexpr std::int64_t kMaxDims = 64;

/// The data of a tensor, with no history: a strided window on a storage. A copy shares the storage.
class Array {
 public:
  Array() = default;
  /// Uninitialised and contiguous.
  Array(const Shape& sizes, Dtype dtype, Device device);
  /// Uninitialised, and as long as the strides need.
  Array(const Shape& sizes, const Shape& strides, Dtype dtype, Device device);
  struct SameLayout {};
  /// Uninitialised, with the sizes, strides and device of a plain array.
  Array(SameLayout /*tag*/, const Array& like, Dtype dtype)
      : storage_(Ref<Storage>::adopt(new Storage(like.numel_ * element_size(dtype), like.device_))),
        numel_(like.numel_),
        sizes_(like.sizes_),
        strides_(like.strides_),
        dtype_(dtype),
        device_(like.device_) {}
  /// Over host memory that the user owns.
  Array(void* data, const Shape& sizes, const Shape& strides, Dtype dtype);

  /// A list at the start of a storage.
  Array(Ref<Storage> storage, std::int64_t count, Dtype dtype, Device device)
      : storage_(std::move(storage)), numel_(count), sizes_(count), strides_(1), dtype_(dtype), device_(device) {}

  /// Uninitialised, in page-locked host memory.
  static Array pinned(const Shape& sizes, const Shape& strides, Dtype dtype);

  /// Another window on the same storage. The caller keeps it within bounds.
  Array view(Shape sizes, Shape strides, std::int64_t offset) const;

  /// The same window on another storage, or on none.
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
  /// Contiguous, with the usual strides even in dims of size 1.
  bool is_plain() const {
    std::int64_t stride = 1;
    for (std::size_t d = sizes_.size(); d-- > 0; stride *= sizes_[d]) {
      if (strides_[d] != stride) return false;
    }
    return numel_ > 0;
  }
  bool is_aligned() const { return offset_ * element_size(dtype_) % 16 == 0; }
  /// Contiguous in some order of its dims.
  bool is_dense() const;
  /// Whether a dim was expanded, so that several elements are one in memory.
  bool is_expanded() const;
  /// Whether both visit memory alike. The strides of dims of size 1 do not matter.
  bool has_layout_of(const Array& other) const;
  /// Elements from the first to just past the last.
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
