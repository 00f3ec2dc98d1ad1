// Counts what one step of each workload asks of a GPU, over the mock runtime, so it needs none. On a real one a launch
// costs the host a few microseconds, and a wait leaves the GPU idle. It fails if a step waits, or if gpt has too many.
#include <cstdio>

#include "tests/mock/mock.hpp"
#include "workloads.hpp"

int main() {
  constexpr int kMostForGpt = 600;
  mock::computes = false;
  bool is_met = true;
  std::printf("%-10s %8s %14s %10s %6s\n", "workload", "kernels", "library calls", "transfers", "waits");
  for (const auto& [name, make_step] : timing::kWorkloads) {
    timing::Source source(tare::kCUDA);
    const timing::Step step = make_step(source, 1);
    step().item<float>();  // The first step also makes the optimizer's state.
    mock::record = {};
    const tare::Tensor loss = step();
    const mock::Record& count = mock::record;
    std::printf("%-10s %8d %14d %10d %6d\n", name.c_str(), count.kernels, count.library_calls, count.transfers,
                count.waits);
    const int launches = count.kernels + count.library_calls + count.transfers;
    is_met = is_met && launches > 0 && count.waits == 0 && (name != "gpt" || launches <= kMostForGpt);
  }
  return is_met ? 0 : 1;
}
