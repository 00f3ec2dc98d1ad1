#pragma once

#include <atomic>
#include <cstdint>
#include <utility>

#include <tare/memory/single_threaded.hpp>

namespace tare::detail {

/// An object that counts its owners. It starts with one.
class Counted {
 public:
  Counted() = default;
  Counted(const Counted&) = delete;
  Counted& operator=(const Counted&) = delete;

  void retain() noexcept {
    if (is_single_threaded()) return owners_.store(owners() + 1, std::memory_order_relaxed);
    owners_.fetch_add(1, std::memory_order_relaxed);
  }
  void release() noexcept {
    // A sole owner has nobody to race with, and so skips the costly decrement.
    const std::uint32_t count = owners();
    if (count > 1 && is_single_threaded()) return owners_.store(count - 1, std::memory_order_relaxed);
    if (count == 1 || owners_.fetch_sub(1, std::memory_order_acq_rel) == 1) destroy();
  }
  std::uint32_t owners() const noexcept { return owners_.load(std::memory_order_acquire); }

 protected:
  virtual ~Counted() = default;
  virtual void destroy() noexcept { delete this; }

 private:
  std::atomic<std::uint32_t> owners_{1};
};

/// An owner of a Counted. T may be incomplete except where the object is used.
template <class T>
class Ref {
 public:
  Ref() = default;
  Ref(const Ref& other) noexcept : object_(other.object_) {
    if (object_ != nullptr) object_->retain();
  }
  Ref(Ref&& other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
  ~Ref() {
    if (object_ != nullptr) object_->release();
  }
  Ref& operator=(Ref other) noexcept {
    Counted* const old = object_;
    std::atomic_ref(object_).store(other.object_, std::memory_order_relaxed);
    other.object_ = old;
    return *this;
  }

  /// Takes over the first count of a new object.
  static Ref adopt(T* object) {
    Ref ref;
    ref.object_ = object;
    return ref;
  }

  static Ref share(T* object) {
    object->retain();
    return adopt(object);
  }

  T* get() const { return static_cast<T*>(object_); }
  /// As get(), while another thread may be assigning.
  T* peek() const {
    return static_cast<T*>(std::atomic_ref(const_cast<Counted*&>(object_)).load(std::memory_order_relaxed));
  }
  T* operator->() const { return get(); }
  T& operator*() const { return *get(); }
  explicit operator bool() const { return object_ != nullptr; }
  friend bool operator==(const Ref&, const Ref&) = default;

 private:
  Counted* object_ = nullptr;
};

}  // namespace tare::detail
