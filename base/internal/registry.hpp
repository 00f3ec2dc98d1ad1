#pragma once

#include <array>
#include <atomic>
#include <span>

namespace tare::detail {

/// The few objects that have attached to one of the core's seams. None is ever removed, so reading takes no lock.
template <class T>
class Registry {
 public:
  void add(T& member) {
    while (is_adding_.exchange(true, std::memory_order_acquire)) continue;
    members_.at(count_) = &member;
    ++count_;
    is_adding_.store(false, std::memory_order_release);
  }

  std::span<T* const> all() const { return {members_.data(), count_.load(std::memory_order_acquire)}; }

 private:
  std::array<T*, 8> members_{};
  std::atomic<std::size_t> count_{0};
  std::atomic<bool> is_adding_{false};
};

}  // namespace tare::detail
