#include "tensor/internal/tracked.hpp"

#include <algorithm>
#include <chrono>
#include <thread>

namespace tare::detail {

// The lock is held for nanoseconds, except by a census or a thread that has lost its processor.
void CensusLock::wait() noexcept {
  for (int tries = 0; locked_.load(std::memory_order_relaxed) || locked_.exchange(true, std::memory_order_acquire);
       ++tries) {
    if (tries > 2000) std::this_thread::sleep_for(std::chrono::microseconds(50));
  }
}

std::span<Tracked* const> Tracked::all(const CensusLock& /*lock*/) {
  if (population_ < used_) close_gaps();
  return {list_, used_};
}

void Tracked::close_gaps() noexcept {
  const std::size_t first_gap = std::find(list_, list_ + used_, nullptr) - list_;
  used_ = std::remove(list_ + first_gap, list_ + used_, nullptr) - list_;
  for (std::size_t i = first_gap; i < used_; ++i) list_[i]->index_ = static_cast<std::uint32_t>(i);
}

void Tracked::grow_list() {
  close_gaps();
  if (used_ < capacity_ / 2) return;
  const std::size_t capacity = std::max<std::size_t>(2 * capacity_, 16384);
  auto* const larger = new Tracked*[capacity];
  std::copy_n(list_, used_, larger);
  delete[] std::exchange(list_, larger);
  capacity_ = capacity;
}

}  // namespace tare::detail
