// Prints this library's answer to every case. Built against libtorch, it writes data/ops.expected.
#include <iostream>

#include "live_bytes.hpp"

int main() {
  peer::start_counting();
  for (const peer::Case& one : peer::all_cases()) {
    std::cout << one.name << '\t' << peer::values_of(one, lib::kCPU) << '\t' << peer::lifetimes_of(one, lib::kCPU)
              << '\t' << peer::peaks_of(one, lib::kCPU) << '\n';
  }
}
