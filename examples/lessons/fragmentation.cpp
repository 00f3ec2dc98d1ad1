#include "lesson.hpp"

int main() {
  Device gpu = lesson::gpu(512_MiB);
  std::vector<Tensor> summaries;
  for (int step = 0; step < 7; ++step) {
    // 100 MiB for a moment, and then 52 MiB for good.
    Tensor scratch = tare::empty({100, 512, 512}, gpu);
    scratch.reset();
    summaries.push_back(tare::empty({52, 512, 512}, gpu));
    memory::mark_step();
  }
}
