// Reference counting. Tensors, storages and nodes are freed this way, with no garbage collector: an object dies, at
// once, when the last Ref to it does. Ref is like std::shared_ptr, but the count is inside the object, so a Ref is a
// single pointer.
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

  std::uint32_t owners() const noexcept { return owners_.load(std::memory_order_acquire); }

  // An atomic increment or decrement is slow, so these avoid it where no other thread can interfere.
  void retain() noexcept {
    if (is_single_threaded()) {
      owners_.store(owners() + 1, std::memory_order_relaxed);
    } else {
      owners_.fetch_add(1, std::memory_order_relaxed);
    }
  }
  void release() noexcept {
    const std::uint32_t count = owners();
    if (count > 1 && is_single_threaded()) {
      owners_.store(count - 1, std::memory_order_relaxed);
    } else if (count == 1 || owners_.fetch_sub(1, std::memory_order_acq_rel) == 1) {
      destroy();
    }
  }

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

  /// Becomes one more owner of an object that has some.
  static Ref share(T* object) {
    object->retain();
    return adopt(object);
  }

  T* get() const { return static_cast<T*>(object_); }
  /// The same as get(), but safe while another thread assigns to this Ref.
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
