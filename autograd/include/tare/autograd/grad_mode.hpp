#pragma once

#include <tare/base/state_guard.hpp>

namespace tare {

/// Whether this thread's ops record history. Each thread starts with it on.
struct GradMode {
  static bool is_enabled();
  static void set_enabled(bool enabled);
};

/// Sets the mode for this thread, until the end of the scope.
class AutoGradMode {
 public:
  [[nodiscard]] explicit AutoGradMode(bool enabled) : guard_(detail::StateGuard::GradMode{enabled}) {}

 private:
  detail::StateGuard guard_;
};

/// Under it, this thread's ops build no graph and save nothing.
class NoGradGuard : public AutoGradMode {
 public:
  [[nodiscard]] NoGradGuard() : AutoGradMode(false) {}
};

}  // namespace tare
