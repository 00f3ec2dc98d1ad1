#include "lesson.hpp"

void train_step(const nn::Linear& model, Device gpu) {
  Tensor batch = tare::randn({4096, 16}, gpu);
  Tensor hidden = model(batch);  // 8 MiB
  hidden.register_hook([hidden](const Tensor& grad) {
    return grad / hidden.abs().max();
  });
  hidden.mean().backward();
}

int main() {
  Device gpu = lesson::gpu(100_MiB);
  nn::Linear model(16, 512);
  model.to(gpu);
  for (int step = 0; step < 20; ++step) {
    train_step(model, gpu);
    memory::mark_step();
  }
}
