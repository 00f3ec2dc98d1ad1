#pragma once

#include <memory>

namespace tare::memory {

/// Under it, an allocation that would fail first evicts tensors that only the graph holds, and backward() recomputes
/// them. The gradients stay the same to the bit. It is for its own thread, until the end of its scope.
class RecomputeGuard {
 public:
  [[nodiscard]] RecomputeGuard();
  ~RecomputeGuard();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tare::memory
