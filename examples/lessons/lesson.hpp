// What the lessons share. Each is a whole program, which needs only
// this header and tare.
#pragma once

#include <chrono>
#include <functional>
#include <iostream>
#include <optional>
#include <string>
#include <vector>

#include <tare/tare.hpp>

namespace memory = tare::memory;
namespace nn = tare::nn;
namespace optim = tare::optim;
using tare::Device;
using tare::Tensor;
using namespace tare::literals;

namespace lesson {

// The flags --device and --capacity set these.
inline Device chosen_device = tare::kSim;
inline std::optional<std::size_t> chosen_capacity;

/// A simulated GPU with that much memory.
inline Device gpu(std::size_t capacity) {
  memory::set_capacity(chosen_device,
                       chosen_capacity.value_or(capacity));
  tare::manual_seed(0);
  return chosen_device;
}

inline void show(const std::string& what, std::size_t bytes) {
  std::cout << what << ": " << memory::format_bytes(bytes) << '\n';
}

/// Runs one way of computing the model's gradients, and tells how it
/// went.
inline void attempt(const std::string& way, nn::Module& model,
                    const std::function<void()>& step) {
  model.zero_grad();
  memory::empty_cache();
  memory::reset_peak(chosen_device);
  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = Clock::now();
  try {
    step();
  } catch (const tare::OutOfMemoryError&) {
    std::cout << way << ": out of memory\n";
    return;
  }
  const auto size =
      model.parameters().back().grad().norm().item<float>();
  const std::size_t peak = memory::max_allocated(chosen_device);
  std::cout << way << ": peak " << memory::format_bytes(peak) << ", "
            << (Clock::now() - start) / std::chrono::milliseconds(1)
            << " ms, gradient " << size << '\n';
  memory::mark_step(way);
}

}  // namespace lesson
