#include "lesson.hpp"

int main() {
  Device gpu = lesson::gpu(256_MiB);
  std::vector<Tensor> rows;
  for (int step = 0; step < 10; ++step) {
    Tensor result = tare::rand({2048, 2048}, gpu);
    rows.push_back(result[0]);
    result.reset();
    memory::mark_step();
  }
}
