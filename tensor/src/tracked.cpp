#include "tensor/src/tracked.hpp"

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

}  // namespace tare::detail
