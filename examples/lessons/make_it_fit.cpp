#include "lesson.hpp"

Tensor loss_of(const Tensor& output) {
  return output.square().mean();
}

int main() {
  Device gpu = lesson::gpu(80_MiB);
  nn::Sequential model;
  for (int layer = 0; layer < 32; ++layer) {
    model.push_back(nn::Sequential{nn::Linear(128, 128), nn::Tanh()});
  }
  model.to(gpu);                                 // 2 MiB
  Tensor batch = tare::randn({8192, 128}, gpu);  // 4 MiB

  loss_of(model(batch)).backward();
  memory::mark_step("plain");
}
