#pragma once

namespace tare {

/// Whether this thread's ops record history. Each thread starts with it on.
struct GradMode {
  static bool is_enabled();
  static void set_enabled(bool enabled);
};

/// Sets the mode for this thread, until the end of the scope.
class AutoGradMode {
 public:
  [[nodiscard]] explicit AutoGradMode(bool enabled) { GradMode::set_enabled(enabled); }
  AutoGradMode(const AutoGradMode&) = delete;
  AutoGradMode& operator=(const AutoGradMode&) = delete;
  ~AutoGradMode() { GradMode::set_enabled(previous_); }

 private:
  bool previous_ = GradMode::is_enabled();
};

/// Under it, this thread's ops build no graph and save nothing.
class NoGradGuard : public AutoGradMode {
 public:
  [[nodiscard]] NoGradGuard() : AutoGradMode(false) {}
};

}  // namespace tare
