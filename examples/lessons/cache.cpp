#include "lesson.hpp"

int main() {
  Device gpu = lesson::gpu(3_GiB);
  { Tensor large = tare::empty({20000, 20000}); }
  lesson::show("the cpu still reserves", memory::reserved(tare::kCPU));
  {
    Tensor large = tare::empty({20000, 20000}, gpu);
    memory::mark_step("in scope");
  }
  lesson::show("the device still reserves", memory::reserved(gpu));
  memory::mark_step("out of scope");

  Tensor larger = tare::empty({25000, 20000}, gpu);
  lesson::show("with a larger tensor it reserves",
               memory::reserved(gpu));
  memory::mark_step("a larger one");
}
