// Nothing leaks, and one step still does not fit. What can I do?
//
// Each of the 32 layers saves its output for backward, and together they need 130 MiB of a device that has 80.
//
// Fix: there are four, and the chart has a step for each. Smaller batches whose gradients add up cost next to no time,
// but change what batch norm sees. Checkpoints keep the inputs of a few segments, and run each again in backward.
// Offloading keeps saved tensors on the host, at the price of two copies each. A RecomputeGuard needs no change to the
// model, and evicts only as much as it must, so it fills the device.
#include <chrono>
#include <functional>

#include "lesson.hpp"

int main(int argc, char** argv) {
  const lesson::Flags flags = lesson::start(argc, argv, 80_MiB);
  nn::Sequential model;
  for (int layer = 0; layer < 32; ++layer) model.push_back(nn::Sequential{nn::Linear(128, 128), nn::Tanh()});
  model.to(flags.device);
  const Tensor batch = tare::randn({8192, 128}, flags.device);  // 4 MiB

  const auto measure = [&](const std::string& name, const std::function<void()>& step) {
    model.zero_grad();
    memory::reset_peak(flags.device);
    const auto start = std::chrono::steady_clock::now();
    step();
    const double size = model.parameters().back().grad().norm().item<double>();
    const auto took = std::chrono::duration_cast<std::chrono::milliseconds>(std::chrono::steady_clock::now() - start);
    std::cout << name << ": peak " << memory::format_bytes(memory::max_allocated(flags.device)) << ", " << took.count()
              << " ms, gradient " << static_cast<float>(size) << '\n';
    memory::mark_step(name);
  };
  // lab: from here
  const auto plain = [&] { model(batch).square().mean().backward(); };
  if (!flags.fixed) {
    measure("plain", plain);
    return 0;
  }
  measure("accumulate", [&] {
    for (const Tensor& part : batch.chunk(4)) (model(part).square().mean() / 4).backward();
  });
  measure("checkpoint", [&] { tare::checkpoint_sequential(model, 6, batch).square().mean().backward(); });
  measure("offload", [&] {
    const memory::OffloadGuard guard;
    plain();
  });
  measure("recompute", [&] {
    const memory::RecomputeGuard guard;
    plain();
  });
  // lab: to here
  return 0;
}
