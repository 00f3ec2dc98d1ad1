// What the timed models are built from. It compiles against tare and against libtorch: see either.hpp.
#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "either.hpp"

namespace timing {

using lib::Tensor;
using std::int64_t;
using Step = std::function<Tensor()>;
using Layer = std::function<Tensor(const Tensor&)>;

// Hands out inputs and parameters whose values are the same in both libraries.
class Source {
 public:
  explicit Source(lib::Device device) : device_(device) {}

  Tensor input(const std::vector<int64_t>& shape, float spread = 1.0F) {
    int64_t count = 1;
    for (int64_t size : shape) count *= size;
    std::vector<float> values(static_cast<std::size_t>(count));
    for (float& value : values) value = spread * (static_cast<float>(next() % 20001) / 10000.0F - 1.0F);
    return lib::tensor(values).view(shape).to(device_);
  }

  Tensor labels(int64_t count, int64_t classes) {
    std::vector<int64_t> values(static_cast<std::size_t>(count));
    for (int64_t& value : values) value = next() % classes;
    return lib::tensor(values).to(device_);
  }

  Tensor parameter(const std::vector<int64_t>& shape, int64_t fan_in) {
    parameters.push_back(input(shape, 1.0F / std::sqrt(static_cast<float>(fan_in))).requires_grad_());
    return parameters.back();
  }

  Layer linear(int64_t in, int64_t out) {
    Tensor weight = parameter({out, in}, in);
    Tensor bias = parameter({out}, in);
    return [=](const Tensor& x) { return lib::linear(x, weight, bias); };
  }

  Layer conv3x3(int64_t in, int64_t out) {
    Tensor weight = parameter({out, in, 3, 3}, in * 9);
    Tensor bias = parameter({out}, in * 9);
    return [=](const Tensor& x) { return lib::conv2d(x, weight, bias, 1, 1); };
  }

  std::vector<Tensor> parameters;
  /// Runs each forward, and may put a guard round it.
  std::function<Tensor(const Step&)> run_forward = [](const Step& forward) { return forward(); };
  std::function<void(const lib::optim::Optimizer&)> prepare = [](const lib::optim::Optimizer& /*optimizer*/) {};

 private:
  int64_t next() {
    state_ = state_ * 6364136223846793005ULL + 1442695040888963407ULL;
    return static_cast<int64_t>(state_ >> 33);
  }

  lib::Device device_;
  std::uint64_t state_ = 1;
};

inline Tensor classify(const Tensor& logits, const Tensor& labels) {
  return lib::nll_loss(lib::log_softmax(logits, 1), labels);
}

inline Step train(const Source& source, const Step& forward) {
  auto optimizer = std::make_shared<lib::optim::Adam>(source.parameters, 1e-4);
  source.prepare(*optimizer);
  return [=, run_forward = source.run_forward] {
    optimizer->zero_grad();
    Tensor loss = run_forward(forward);
    loss.backward();
    optimizer->step();
    return loss.detach();
  };
}

/// Each entry builds a model at some scale, and returns one step of it.
using Models = std::map<std::string, std::function<Step(Source&, int64_t scale)>>;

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
