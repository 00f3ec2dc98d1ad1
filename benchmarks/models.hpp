#pragma once

#include <algorithm>
#include <chrono>

#include "layers.hpp"
#include "workloads.hpp"

namespace timing {

/// The training loops, the well-known networks and the single layers.
inline const Models kModels = [] {
  Models all = kWorkloads;
  all.insert(kNetworks.begin(), kNetworks.end());
  all.insert(kLayers.begin(), kLayers.end());
  return all;
}();

/// The first element of the step's result. Reading it waits for a GPU.
inline float run(const Step& step) {
  Tensor result = step();
  while (result.dim() > 0) result = result[0];
  return result.item<float>();
}

/// The median time of a step in microseconds, over so many seconds of them.
inline double median_time(const Step& step, double seconds) {
  using Clock = std::chrono::steady_clock;
  const auto deadline = Clock::now() + std::chrono::duration<double>(seconds);
  std::vector<double> times;
  do {
    const auto begin = Clock::now();
    run(step);
    times.push_back(std::chrono::duration<double, std::micro>(Clock::now() - begin).count());
  } while (Clock::now() < deadline);
  std::sort(times.begin(), times.end());
  return times[times.size() / 2];
}

}  // namespace timing
