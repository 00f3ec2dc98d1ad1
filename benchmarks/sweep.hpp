#pragma once

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <functional>
#include <string>
#include <vector>

#include "either.hpp"

namespace timing {

using lib::Tensor;
using std::int64_t;
using Sizes = std::vector<int64_t>;
using Tensors = std::vector<Tensor>;
using Op = std::function<Tensor(const Tensors&)>;
using T = const Tensors&;

/// Only names that contain it are timed.
inline std::string wanted;
inline auto type = lib::kFloat32;

inline void time(const std::string& name, const std::function<void()>& work) {
  using Clock = std::chrono::steady_clock;
  work();
  double least = 1e18;
  const auto deadline = Clock::now() + std::chrono::milliseconds(30);
  for (int run = 0; run < 3 || Clock::now() < deadline; ++run) {
    const auto begin = Clock::now();
    work();
    least = std::min(least, std::chrono::duration<double, std::micro>(Clock::now() - begin).count());
  }
  std::printf("%.1f %s\n", least, name.c_str());
}

/// Times the op on random inputs of these shapes, alone and then with its backward.
inline void sweep(std::string name, const std::vector<Sizes>& shapes, const Op& op, bool channels_last = false) {
  if (type == lib::kFloat64) name += " float64";
  if (channels_last) name += " channels-last";
  for (const Sizes& shape : shapes) {
    for (std::size_t d = 0; d < shape.size(); ++d) name.append(d == 0 ? " " : "x").append(std::to_string(shape[d]));
  }
  if (name.find(wanted) == std::string::npos) return;
  Tensors inputs;
  for (const Sizes& shape : shapes) {
    inputs.push_back(lib::rand(shape, type) + 0.1);
    if (channels_last && shape.size() == 4) inputs.back() = inputs.back().contiguous(lib::MemoryFormat::ChannelsLast);
  }
  time(name, [&] { op(inputs); });
  for (Tensor& input : inputs) input.requires_grad_();
  const Tensor output = op(inputs);
  if (!output.requires_grad()) return;
  const Tensor grad = lib::rand_like(output);
  time(name + "'", [&] { lib::autograd::grad({op(inputs)}, inputs, {grad}); });
}

}  // namespace timing
