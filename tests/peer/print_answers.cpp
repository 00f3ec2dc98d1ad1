// Prints this library's answer to every case. Built against libtorch, it writes data/ops.expected, and with the
// argument float16 or bfloat16, data/ops.float16.expected or data/ops.bfloat16.expected.
#include <iostream>

#include "live_bytes.hpp"

int main(int argc, char** argv) {
  const std::string name = argc > 1 ? argv[1] : "";
  const auto dtype = name == "float16" ? lib::kFloat16 : name == "bfloat16" ? lib::kBFloat16 : lib::kFloat32;
  peer::start_counting();
  for (const peer::Case& one : peer::all_cases()) {
    std::cout << one.name << '\t' << peer::values_of(one, lib::kCPU, dtype) << '\t'
              << peer::lifetimes_of(one, lib::kCPU, dtype) << '\t' << (argc > 1 ? "" : peer::peaks_of(one, lib::kCPU))
              << '\n';
  }
}
