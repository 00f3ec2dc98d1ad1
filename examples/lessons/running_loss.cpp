#include "lesson.hpp"

int main() {
  Device gpu = lesson::gpu(128_MiB);
  nn::Sequential model{nn::Linear(64, 512), nn::Tanh(),
                       nn::Linear(512, 1)};
  model.to(gpu);

  Tensor total = tare::zeros({}, gpu);
  for (int step = 0; step < 40; ++step) {
    bool training = step < 10;
    Tensor batch = tare::randn({4096, 64}, gpu);
    Tensor loss = model(batch).square().mean();
    if (training) loss.backward();
    total += loss;
    memory::mark_step(training ? "training" : "validation");
  }
}
