// backward() told me to pass retain_graph, and now memory grows with every step. Why?
//
// The hidden state is carried into the next step with its history, so each backward() runs back through all the steps
// before. Their saved tensors were freed, hence the error. retain_graph silences it by never freeing them: each step
// then takes more memory, and more time.
//
// Fix: carry state.detach(), and leave retain_graph off. This is truncated backpropagation through time.
#include "lesson.hpp"

int main(int argc, char** argv) {
  const auto [device, fixed] = lesson::start(argc, argv, 80_MiB);
  nn::Linear cell(64, 64);
  cell.to(device);
  // lab: from here
  Tensor state = tare::zeros({4096, 64}, device);  // 1 MiB
  for (int step = 0; step < 30; ++step) {
    if (fixed) state = state.detach();
    for (int t = 0; t < 4; ++t) {
      const Tensor mixed = cell(state) + tare::randn_like(state);
      state = tare::tanh(mixed);
    }
    state.mean().backward({}, /*retain_graph=*/!fixed);
    memory::mark_step();
  }
  // lab: to here
  return 0;
}
