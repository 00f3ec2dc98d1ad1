// I only add up the loss. Why does training get by, and validation run out of memory?
//
// `total += loss` makes total the result of an op, so it owns the graph of every step. In training, backward() frees
// what those graphs saved, and only their nodes pile up, in host memory. In validation nothing calls backward(), and
// every batch's activations stay.
//
// Fix: add up loss.item(), a plain number. And validate under a NoGradGuard, which saves the last graph too.
#include "lesson.hpp"

int main(int argc, char** argv) {
  const auto [device, fixed] = lesson::start(argc, argv, 128_MiB);
  nn::Sequential model{nn::Linear(64, 512), nn::Tanh(), nn::Linear(512, 1)};
  model.to(device);
  // lab: from here
  Tensor total = tare::zeros({}, device);
  for (int step = 0; step < 40; ++step) {
    const bool training = step < 10;
    const Tensor loss = model(tare::randn({4096, 64}, device)).square().mean();
    if (training) loss.backward();
    if (fixed) {
      total += loss.item();
    } else {
      total += loss;
    }
    memory::mark_step(training ? "training" : "validation");
    // lab: to here
    if (step != 9) continue;
    std::size_t nodes = 0;
    for (const memory::Holder& holder : memory::explain(device).holders) nodes += holder.host_bytes;
    lesson::show("after training, the graph's nodes take, on the host", nodes);
  }
  return 0;
}
