// The project's set of failures: jobs that run out of memory, each with what its error should say and with the mend
// that it should advise. The labels are model-labelled.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include <tare/tare.hpp>

namespace failures {

using Cause = tare::memory::Explanation::Cause;

/// A job runs with this as its default device.
inline const tare::Device kDevice(tare::kMeta, 3);

struct Case {
  std::string name;
  std::size_t capacity_mib;
  Cause cause;
  std::string cure;   ///< The first line of the diagnosis has it,
  std::string never;  ///< and nothing in the error has this, unless it is empty.
  std::function<void(bool mended)> job;
};

std::vector<Case> leaks();
std::vector<Case> others();

/// Marks the calling line as the one that the first line of the diagnosis must name.
inline std::string blamed_line;
template <class T>
T blame(T value, tare::CallSite site = {}) {
  blamed_line = to_string(site);
  return value;
}

/// The same, as the last argument of a call that does not return.
inline tare::CallSite blamed_call(tare::CallSite site = {}) { return blame(site, site); }

/// 12 MiB of weights at the default width.
inline tare::nn::Sequential perceptron(std::int64_t width = 1024) {
  namespace nn = tare::nn;
  return {nn::Linear(width, width), nn::ReLU(), nn::Linear(width, width), nn::ReLU(), nn::Linear(width, width)};
}

/// 4 KiB for each row.
inline tare::Tensor batch(std::int64_t rows, tare::CallSite site = {}) { return tare::randn({rows, 1024}, {}, site); }

inline void train(const tare::nn::Module& model, tare::optim::Optimizer& optimizer, int steps,
                  std::int64_t rows = 256) {
  for (int step = 0; step < steps; ++step) {
    optimizer.zero_grad();
    model(batch(rows)).square().mean().backward();
    optimizer.step();
  }
}

}  // namespace failures
