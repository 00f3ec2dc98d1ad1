// The list of every live storage, tensor, node and optimizer, from which explain() takes its census.
//
// A census holds the list's lock throughout, so meanwhile nothing is born or dies. Other threads may still assign to
// a Ref, which the census reads with peek(). Any other member that it reads changes only under that lock.
#pragma once

#include <atomic>
#include <cstdint>

#include <tare/tensor/ref.hpp>

#include "memory/src/op_scope.hpp"

namespace tare::detail {

/// Never make or drop a tensor, or call the user's code, while holding it.
class CensusLock {
 public:
  CensusLock() noexcept {
    if (locked_.exchange(true, std::memory_order_acquire)) wait();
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

class Tracked : public Counted {
 public:
  enum class Type : std::uint8_t { Storage, Tensor, Node, Keeper };

  /// The list runs from the newest to the oldest.
  static Tracked* newest(const CensusLock& /*lock*/) { return newest_; }
  static std::uint64_t births(const CensusLock& /*lock*/) { return births_; }
  static std::size_t population(const CensusLock& /*lock*/) { return population_; }
  Tracked* older() const { return older_; }

  Type type() const { return type_; }
  /// How many were born before it.
  std::uint64_t birth() const { return birth_; }
  /// The user's call during which it was born.
  std::uint64_t call() const { return call_; }

  std::uint32_t census_index = 0;

 protected:
  explicit Tracked(Type type) : type_(type) {}

  /// Call it last in the constructor.
  void enlist() noexcept {
    const CensusLock lock;
    birth_ = births_++;
    ++population_;
    older_ = std::exchange(newest_, this);
    if (older_ != nullptr) older_->newer_ = this;
  }

  /// Call it first in the destructor.
  void delist() noexcept {
    const CensusLock lock;
    --population_;
    (newer_ != nullptr ? newer_->older_ : newest_) = older_;
    if (older_ != nullptr) older_->newer_ = newer_;
  }

 private:
  static constinit inline Tracked* newest_ = nullptr;
  static constinit inline std::uint64_t births_ = 0;
  static constinit inline std::size_t population_ = 0;

  Type type_;
  Tracked* older_ = nullptr;
  Tracked* newer_ = nullptr;
  std::uint64_t birth_ = 0;
  std::uint64_t call_ = running_call;
};

}  // namespace tare::detail
