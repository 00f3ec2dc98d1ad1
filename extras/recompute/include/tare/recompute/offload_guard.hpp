#pragma once

#include <tare/base/state_guard.hpp>

namespace tare::memory {

struct OffloadOptions {
  /// Page-locked memory, so that the copies to and from a GPU need not be waited for.
  bool pin_memory = false;
};

/// Under it, what ops save waits in host memory. Parameters stay where they are.
class OffloadGuard {
 public:
  [[nodiscard]] explicit OffloadGuard(const OffloadOptions& options = {});

 private:
  detail::StateGuard guard_;
};

}  // namespace tare::memory
