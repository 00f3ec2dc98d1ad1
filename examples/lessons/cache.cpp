// A 1.6 GB tensor leaves scope. Why does the process shrink on the CPU and not on the GPU?
//
// Both are freed at the closing brace: `allocated` falls. But asking a GPU's driver for memory is slow, so the
// allocator keeps the block for the next tensor. It still counts as `reserved`, which is what nvidia-smi shows. It is
// not lost: if a request finds no room, the allocator releases its cache by itself and asks again.
//
// Never cudaFree a tensor's pointer. It points into a segment that the allocator still owns, shares with other
// tensors, and will hand out again.
//
// Fix: none is needed, unless another process wants the memory. Then call memory::empty_cache().
#include "lesson.hpp"

int main(int argc, char** argv) {
  const auto [device, fixed] = lesson::start(argc, argv, 3_GiB);
  // lab: from here
  { const Tensor large = tare::empty({20000, 20000}); }
  lesson::show("the cpu still reserves", memory::reserved(tare::kCPU));
  {
    const Tensor large = tare::empty({20000, 20000}, device);
    memory::mark_step("in scope");
  }
  if (fixed) memory::empty_cache();
  lesson::show("the device still reserves", memory::reserved(device));
  memory::mark_step("out of scope");

  const Tensor larger = tare::empty({25000, 20000}, device);  // It does not fit beside the cached block.
  lesson::show("with a larger tensor it reserves", memory::reserved(device));
  memory::mark_step("a larger one");
  // lab: to here
  return 0;
}
