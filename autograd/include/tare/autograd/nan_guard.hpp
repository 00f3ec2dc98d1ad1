#pragma once

#include <tare/base/state_guard.hpp>

namespace tare {

/// Under it, the first op or derivative on this thread whose result has a NaN throws an Error that names its line.
/// Every result is read, so the program is slower, and waits for a GPU after each op.
class NanGuard {
 public:
  [[nodiscard]] NanGuard();

 private:
  detail::StateGuard guard_;
};

}  // namespace tare
