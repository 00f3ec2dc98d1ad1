// The list of every live storage, tensor, node and optimizer, and the way to visit what each of them owns. With these,
// an extra can take a census of who keeps what alive.
//
// A census holds the list's lock throughout, so meanwhile nothing is born or dies. Other threads may still assign to
// a Ref, which the census reads with peek(). Any other member that it reads changes only under that lock.
#pragma once

#include <atomic>
#include <cstdint>
#include <span>

#include <tare/tensor/ref.hpp>

#include "base/internal/op_scope.hpp"
#include "base/internal/ownership.hpp"
#include "base/internal/recycled.hpp"

namespace tare::detail {

/// Never make or drop a tensor, or call the user's code, while holding it.
class CensusLock {
 public:
  CensusLock() noexcept {
    if (!is_single_threaded() && locked_.exchange(true, std::memory_order_acquire)) wait();
  }
  CensusLock(const CensusLock&) = delete;
  CensusLock& operator=(const CensusLock&) = delete;
  ~CensusLock() { locked_.store(false, std::memory_order_release); }

 private:
  static void wait() noexcept;

  static constinit inline std::atomic<bool> locked_{false};
};

/// Replaces a member that a census reads. The old value dies outside the lock.
template <class T>
void replace_tracked(T& member, std::type_identity_t<T> value) {
  const CensusLock lock;
  std::swap(member, value);
}

class Tracked;

class OwnedVisitor {
 public:
  /// A null `owned` is ignored.
  virtual void visit(const Tracked* owned, Link link) = 0;

 protected:
  ~OwnedVisitor() = default;
};

class Tracked : public Counted, public Recycled {
 public:
  enum class Type : std::uint8_t { Storage, Tensor, Node, OptimizerRoots };

  /// Calls the visitor once for each count that this object holds on another. Call it under a CensusLock.
  virtual void visit_owned(OwnedVisitor& /*visitor*/) const {}

  /// Oldest first.
  static std::span<Tracked* const> all(const CensusLock& lock);
  static std::uint64_t births(const CensusLock& /*lock*/) { return births_; }
  static std::size_t population(const CensusLock& /*lock*/) { return population_; }

  Type type() const { return type_; }
  /// How many were born before it.
  std::uint64_t birth() const { return birth_; }
  /// The user's call during which it was born.
  std::uint64_t call() const { return call_; }
  /// Its place in all(), while that lock is held.
  std::uint32_t census_index() const { return index_; }

 protected:
  explicit Tracked(Type type) : type_(type) {}

  /// Call it last in the constructor.
  void enlist() {
    const CensusLock lock;
    if (used_ == capacity_) grow_list();
    birth_ = births_++;
    ++population_;
    index_ = static_cast<std::uint32_t>(used_);
    list_[used_++] = this;
  }

  /// Call it first in the destructor.
  void delist() noexcept {
    const CensusLock lock;
    --population_;
    list_[index_] = nullptr;
    while (used_ > 0 && list_[used_ - 1] == nullptr) --used_;
  }

 private:
  static void close_gaps() noexcept;
  static void grow_list();

  // Not a vector, since it must outlive static tensors. The dead leave gaps, so that the order stays.
  static constinit inline Tracked** list_ = nullptr;
  static constinit inline std::size_t used_ = 0;
  static constinit inline std::size_t capacity_ = 0;
  static constinit inline std::uint64_t births_ = 0;
  static constinit inline std::size_t population_ = 0;

  Type type_;
  std::uint32_t index_ = 0;
  std::uint64_t birth_ = 0;
  std::uint64_t call_ = running_call;
};

}  // namespace tare::detail
