#include "lesson.hpp"

Tensor image(Device gpu) {
  return tare::ones({1, 16, 256, 256}, gpu);  // 4 MiB
}

Tensor doubled(Device gpu) {
  Tensor local = image(gpu);
  return local * 2;
}

int main() {
  Device gpu = lesson::gpu(64_MiB);
  doubled(gpu);
  memory::mark_step("result ignored");
  Tensor out = (doubled(gpu) + 1) * 3 - 2;
  memory::mark_step("result kept");

  Tensor weight = tare::ones({16, 16, 1, 1}, gpu);
  for (int layer = 0; layer < 8; ++layer) {
    out = tare::conv2d(out, weight);
  }
  memory::mark_step("a chain of 8");

  Tensor row = out.view({-1});
  out.reset();
  memory::mark_step("a second handle");

  std::vector list = {image(gpu), image(gpu), image(gpu)};
  list[0].cpu();
  memory::mark_step("a list of 3");
  memory::mark_step("done with all");
}
