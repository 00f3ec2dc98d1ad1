// Recording what the allocators do, for `tare report` and `tare replay`. docs/traces.md has the format.
#pragma once

#include <cstddef>
#include <memory>
#include <string>

namespace tare {

namespace detail {
class Recording;
}

namespace memory {

/// Records every device, on all threads, and writes the trace as the program runs, so that it survives
/// Ctrl-C and a crash. The environment variable TARE_TRACE=FILE does the same for a whole program.
class TraceGuard {
 public:
  /// A path that ends in .pickle gets a PyTorch memory snapshot. Of each device it keeps the last `max_events`, and the
  /// state before them.
  [[nodiscard]] explicit TraceGuard(const std::string& path, std::size_t max_events = 1'000'000);
  TraceGuard(const TraceGuard&) = delete;
  TraceGuard& operator=(const TraceGuard&) = delete;
  /// If it cannot write, it says so on std::cerr.
  ~TraceGuard();

  /// Writes the trace so far, and throws if it cannot.
  void save() const;

 private:
  std::shared_ptr<detail::Recording> recording_;
};

/// Notes that a step has ended, in any trace and in the history from which leaks are judged.
void mark_step(const std::string& name = "");

}  // namespace memory
}  // namespace tare
