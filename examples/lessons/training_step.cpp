#include "lesson.hpp"

int main() {
  Device gpu = lesson::gpu(128_MiB);
  nn::Sequential model;
  for (int layer = 0; layer < 8; ++layer) {
    model.push_back(nn::Linear(512, 512, {.bias = false}));
    model.push_back(nn::Tanh());
  }
  model.to(gpu);  // 8 MiB
  optim::Adam optimizer(model.parameters());
  memory::mark_step("model");

  for (int step = 0; step < 2; ++step) {
    Tensor loss = model(tare::randn({2048, 512}, gpu)).mean();
    memory::mark_step("forward");
    optimizer.zero_grad();
    loss.backward();
    memory::mark_step("backward");
    optimizer.step();
    memory::mark_step("optimizer");
  }
}
