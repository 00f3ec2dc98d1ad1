// I keep one row of each result. Why does memory grow by the whole result?
//
// Indexing, slicing and reshaping copy nothing: they make a view, a window on the same storage. A storage is freed
// whole or not at all, so 8 KiB of window keep 16 MiB alive. detach() does not help, since it shares the storage too.
//
// Fix: keep row.clone(), which has a storage of its own.
#include "lesson.hpp"

int main(int argc, char** argv) {
  const auto [device, fixed] = lesson::start(argc, argv, 256_MiB);
  // lab: from here
  std::vector<Tensor> rows;
  for (int step = 0; step < 10; ++step) {
    Tensor row = tare::rand({2048, 2048}, device)[0];
    if (fixed) row = row.clone();
    rows.push_back(row);
    memory::mark_step();
  }
  // lab: to here
  std::cout << '\n' << memory::explain(device).holders.front() << '\n';
  return 0;
}
