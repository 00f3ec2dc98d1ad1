#include "lesson.hpp"

int main() {
  Device gpu = lesson::gpu(80_MiB);
  nn::Linear cell(64, 64);
  cell.to(gpu);

  Tensor state = tare::zeros({4096, 64}, gpu);  // 1 MiB
  for (int step = 0; step < 30; ++step) {
    for (int t = 0; t < 4; ++t) {
      Tensor mixed = cell(state) + tare::randn_like(state);
      state = tare::tanh(mixed);
    }
    state.mean().backward({}, /*retain_graph=*/true);
    memory::mark_step();
  }
}
