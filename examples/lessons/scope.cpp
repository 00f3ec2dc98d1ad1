// Must I move tensors back to the cpu, or delete them?
//
// Neither. A tensor is freed with its last handle: a local at its closing brace, a temporary at the semicolon, the old
// value of a variable when you assign to it. What you return or put in a list lives on, and so does a storage that any
// other handle shares. cpu() makes a copy, and frees nothing.
//
// Fix: let go of every handle, with clear() or reset(), or end their scope.
#include "lesson.hpp"

namespace {

// lab: from here
Tensor image(tare::Device device) { return tare::ones({1, 16, 256, 256}, device); }  // 4 MiB

Tensor doubled(tare::Device device) {
  const Tensor local = image(device);
  return local * 2;
}

void run(tare::Device device, bool fixed) {
  doubled(device);
  memory::mark_step("result ignored");
  Tensor out = (doubled(device) + 1) * 3 - 2;
  memory::mark_step("result kept");

  const Tensor weight = tare::ones({16, 16, 1, 1}, device);  // It needs no gradient, so nothing is saved.
  for (int layer = 0; layer < 8; ++layer) out = tare::conv2d(out, weight);
  memory::mark_step("a chain of 8");

  Tensor row = out.view({-1});
  out.reset();
  memory::mark_step("a second handle");

  std::vector<Tensor> list = {image(device), image(device), image(device)};
  const Tensor copy = list[0].cpu();
  memory::mark_step("a list of 3");
  if (fixed) {
    list.clear();
    row.reset();
  }
  memory::mark_step("done with all");
}
// lab: to here

}  // namespace

int main(int argc, char** argv) {
  const auto [device, fixed] = lesson::start(argc, argv, 64_MiB);
  run(device, fixed);
  return 0;
}
