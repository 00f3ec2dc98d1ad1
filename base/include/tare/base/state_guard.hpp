#pragma once

#include <functional>
#include <memory>

namespace tare::detail {

struct ThreadState;
struct StateFrame;

/// What every guard of the library is made of: it changes this thread's state for as long as it lives. Guards may end
/// in any order and on any thread. The state is then what the remaining ones make it.
class StateGuard {
 public:
  /// It is run again whenever an outer guard ends first, so it must do nothing but edit the state.
  using Change = std::function<void(ThreadState&)>;

  explicit StateGuard(Change change);
  struct GradMode {
    bool is_enabled;
  };
  /// Sets the grad mode. Whatever GradMode::set_enabled does under this guard also ends with it.
  explicit StateGuard(GradMode mode);
  /// Puts the whole of a captured state in force.
  explicit StateGuard(const ThreadState& captured);

  StateGuard(const StateGuard&) = delete;
  StateGuard& operator=(const StateGuard&) = delete;
  ~StateGuard();

 private:
  std::shared_ptr<StateFrame> frame_;
};

}  // namespace tare::detail
