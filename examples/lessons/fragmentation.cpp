// Out of memory, with half of the device free. How?
//
// The allocator serves a request by splitting a cached block. Here a smaller tensor that lives on is cut from each
// large block that a step has just freed. The rest of that block is then too small for the next step, and it cannot go
// back to the driver, because a segment is released only whole.
//
// Fix: set max_split_size_mb, so that large blocks are never split. In PyTorch it goes in PYTORCH_CUDA_ALLOC_CONF.
#include "lesson.hpp"

int main(int argc, char** argv) {
  const auto [device, fixed] = lesson::start(argc, argv, 512_MiB);
  // lab: from here
  if (fixed) memory::set_allocator_settings(device, "max_split_size_mb:32");
  std::vector<Tensor> summaries;
  for (int step = 0; step < 7; ++step) {
    { const Tensor scratch = tare::empty({100, 512, 512}, device); }  // 100 MiB, for a moment
    summaries.push_back(tare::empty({52, 512, 512}, device));         // 52 MiB, for good
    memory::mark_step();
  }
  // lab: to here
  return 0;
}
