// Every kernel runs through launch(), so that the observers hear of it.
#pragma once

#include <array>
#include <utility>
#include <vector>

#include "tensor/internal/array.hpp"
#include "tensor/internal/observer.hpp"

namespace tare::detail {

/// Lives for as long as a kernel runs.
class ObservedLaunch {
 public:
  explicit ObservedLaunch(const Launch& launch) {
    for (LaunchObserver* observer : launch_observers.all()) running_.push_back(observer->on_launch(launch));
  }

 private:
  std::vector<std::unique_ptr<LaunchObserver::Running>> running_;
};

/// Calls `kernel(arrays...)`. An observer may keep a copy of the kernel, so it must capture only plain values.
template <class Kernel, class... Arrays>
auto launch(Work work, const Kernel& kernel, const Arrays&... arrays) {
  if (!WatchesLaunches::any()) return kernel(arrays...);
  const auto repeat = [kernel]<std::size_t... I>(std::index_sequence<I...>) {
    return [kernel](std::span<const Array> operands) { kernel(operands[I]...); };
  }
  (std::index_sequence_for<Arrays...>());
  const std::array operands{&arrays...};
  const ObservedLaunch observed({work, operands, repeat});
  return kernel(arrays...);
}

// Call these before using an array's memory other than through launch().
inline void before_read(const Array& array) {
  if (!WatchesLaunches::any() || !array.defined()) return;
  for (LaunchObserver* observer : launch_observers.all()) observer->on_read(array);
}

inline void before_write(const Array& array) {
  if (!WatchesLaunches::any() || !array.defined()) return;
  for (LaunchObserver* observer : launch_observers.all()) observer->on_write(array);
}

}  // namespace tare::detail
