// Why are there two batches in memory?
//
// `batch = load()` makes the next before it drops the last. Dropping the last first is not enough: the old output is
// still there, and its graph saved the input. In Python a loop's variables outlive each iteration, so every loop does
// this. In C++ it takes variables from outside the loop, as here.
//
// Fix: let go of both before loading, or declare them inside the loop. In Python: `del batch, output`.
#include "lesson.hpp"

int main(int argc, char** argv) {
  const auto [device, fixed] = lesson::start(argc, argv, 128_MiB);
  nn::Linear model(4096, 10);
  model.to(device);
  // lab: from here
  Tensor batch;
  Tensor output;
  for (int step = 0; step < 6; ++step) {
    batch.reset();
    if (fixed) output.reset();
    if (step == 1) lesson::show("in use before the next batch is loaded", memory::allocated(device));
    batch = tare::rand({2048, 4096}, device);  // 32 MiB
    output = model(batch);
    memory::mark_step();
  }
  // lab: to here
  return 0;
}
