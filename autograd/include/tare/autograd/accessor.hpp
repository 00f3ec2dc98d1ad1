#pragma once

#include <cstddef>
#include <cstdint>

namespace tare {

namespace detail {
[[noreturn]] void fail_position(std::int64_t position, std::int64_t size);
}

/// Reads and writes the elements of a cpu tensor as `accessor[i][j]`, with no op and no history. It does not own the
/// tensor, which must outlive it.
template <class T, std::size_t Dims>
class TensorAccessor {
 public:
  TensorAccessor(T* data, const std::int64_t* sizes, const std::int64_t* strides)
      : data_(data), sizes_(sizes), strides_(strides) {}

  std::int64_t size(std::size_t dim) const { return sizes_[dim]; }
  std::int64_t stride(std::size_t dim) const { return strides_[dim]; }
  T* data() const { return data_; }

  decltype(auto) operator[](std::int64_t position) const {
    if (position < 0 || position >= sizes_[0]) detail::fail_position(position, sizes_[0]);
    if constexpr (Dims == 1) {
      return data_[position * strides_[0]];
    } else {
      return TensorAccessor<T, Dims - 1>(data_ + position * strides_[0], sizes_ + 1, strides_ + 1);
    }
  }

 private:
  T* data_;
  const std::int64_t* sizes_;
  const std::int64_t* strides_;
};

}  // namespace tare
