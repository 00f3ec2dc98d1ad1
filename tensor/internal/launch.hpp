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

/// Kernels on smaller storages are too quick, and too frequent, for observers to hear of each.
inline bool is_large(const Storage& storage) { return storage.allocation().bytes >= 64_KiB; }
inline bool is_large(const Array* array) { return array != nullptr && array->defined() && is_large(array->storage()); }

inline void announce_use(const Work& work, std::span<const Array* const> operands) {
  for (LaunchObserver* observer : launch_observers.all()) observer->on_use(work, operands);
}

/// Calls `kernel(arrays...)`. An observer may keep a copy of the kernel, so it must capture only plain values.
template <class Kernel, class... Arrays>
auto launch(Work work, const Kernel& kernel, const Arrays&... arrays) {
  const std::array operands{&arrays...};
  if (work.products > 0 || (is_large(&arrays) || ...)) announce_use(work, operands);
  if (!WatchesLaunches::any()) return kernel(arrays...);
  const auto repeat = [kernel]<std::size_t... I>(std::index_sequence<I...>) {
    return [kernel](std::span<const Array> operands) { kernel(operands[I]...); };
  }
  (std::index_sequence_for<Arrays...>());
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
