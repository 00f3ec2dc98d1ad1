#include "lesson.hpp"

int main() {
  Device gpu = lesson::gpu(128_MiB);
  nn::Linear model(4096, 10);
  model.to(gpu);

  Tensor batch;
  Tensor output;
  for (int step = 0; step < 6; ++step) {
    batch.reset();
    batch = tare::rand({2048, 4096}, gpu);  // 32 MiB
    output = model(batch);
    memory::mark_step();
  }
}
