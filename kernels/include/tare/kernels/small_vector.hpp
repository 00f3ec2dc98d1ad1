#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <new>
#include <type_traits>
#include <utility>

namespace tare::detail {

/// A vector that keeps up to N elements inline, so that shapes and a node's edges cost no allocation.
template <class T, std::size_t N>
class SmallVector {
 public:
  using value_type = T;
  using iterator = T*;
  using const_iterator = const T*;

  SmallVector() {}  // NOLINT(modernize-use-equals-default): a defaulted one would let {} zero the whole buffer.
  SmallVector(std::initializer_list<T> values) { append(values.begin(), values.end()); }
  SmallVector(const SmallVector& other) { copy_from(other); }
  SmallVector(SmallVector&& other) noexcept { take_from(other); }
  ~SmallVector() { reset(); }

  SmallVector& operator=(const SmallVector& other) {
    if (this != &other) *this = SmallVector(other);
    return *this;
  }

  SmallVector& operator=(SmallVector&& other) noexcept {
    if (this == &other) return *this;
    reset();
    take_from(other);
    return *this;
  }

  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  std::size_t heap_bytes() const { return on_heap() ? capacity_ * sizeof(T) : 0; }
  T* data() { return data_; }
  const T* data() const { return data_; }
  T* begin() { return data_; }
  const T* begin() const { return data_; }
  T* end() { return data_ + size_; }
  const T* end() const { return data_ + size_; }
  T& operator[](std::size_t i) { return data_[i]; }
  const T& operator[](std::size_t i) const { return data_[i]; }
  const T& front() const { return data_[0]; }
  T& back() { return data_[size_ - 1]; }
  const T& back() const { return data_[size_ - 1]; }

  void push_back(T value) {
    if (size_ == capacity_) grow();
    new (data_ + size_++) T(std::move(value));
  }

  template <class... Fields>
  void emplace_back(Fields&&... fields) {
    if (size_ == capacity_) grow();
    new (data_ + size_) T{std::forward<Fields>(fields)...};
    ++size_;
  }

  void pop_back() { data_[--size_].~T(); }

  template <class Iterator>
  void append(Iterator first, Iterator last) {
    for (; first != last; ++first) push_back(*first);
  }

  void resize(std::size_t count, const T& value = T()) {
    while (size_ > count) pop_back();
    while (size_ < count) push_back(value);
  }

  void insert_at(std::size_t position, T value) {
    push_back(std::move(value));
    for (std::size_t i = size_ - 1; i > position; --i) std::swap(data_[i], data_[i - 1]);
  }

  void erase_at(std::size_t position) {
    for (std::size_t i = position; i + 1 < size_; ++i) data_[i] = std::move(data_[i + 1]);
    pop_back();
  }

 private:
  T* buffer() { return reinterpret_cast<T*>(buffer_); }
  bool on_heap() const { return capacity_ > N; }

  void reset() {
    while (size_ > 0) pop_back();
    if (on_heap()) ::operator delete(data_);
    data_ = buffer();
    capacity_ = N;
  }

#ifdef __GNUC__
  [[gnu::noinline]]
#endif
  void
  grow() {
    auto* larger = static_cast<T*>(::operator new (std::size_t{2} * capacity_ * sizeof(T)));
    for (std::size_t i = 0; i < size_; ++i) {
      new (larger + i) T(std::move(data_[i]));
      data_[i].~T();
    }
    if (on_heap()) ::operator delete(data_);
    data_ = larger;
    capacity_ *= 2;
  }

  void copy_from(const SmallVector& other) {
    if (!std::is_trivially_copyable_v<T> || other.on_heap()) return append(other.begin(), other.end());
    std::memcpy(buffer_, other.buffer_, sizeof buffer_);
    size_ = other.size_;
  }

  void take_from(SmallVector& other) noexcept {
    if (other.on_heap()) {
      data_ = std::exchange(other.data_, other.buffer());
      size_ = std::exchange(other.size_, 0);
      capacity_ = std::exchange(other.capacity_, N);
    } else if constexpr (std::is_trivially_copyable_v<T>) {
      std::memcpy(buffer_, other.buffer_, sizeof buffer_);
      size_ = other.size_;
    } else {
      for (T& value : other) new (data_ + size_++) T(std::move(value));
      other.reset();
    }
  }

  T* data_ = buffer();
  std::uint32_t size_ = 0;
  std::uint32_t capacity_ = N;
  alignas(T) unsigned char buffer_[N * sizeof(T)];
};

}  // namespace tare::detail
