// What the lessons share. Each is a whole program, and `tare lab` runs the same source.
#pragma once

#include <iostream>
#include <string>
#include <vector>

#include <tare/tare.hpp>

namespace memory = tare::memory;
namespace nn = tare::nn;
using tare::Tensor;
using namespace tare::literals;

namespace lesson {

struct Flags {
  tare::Device device;
  bool fixed;
};

/// Reads --fix, --device and --capacity, and gives the device that capacity, or else this one.
Flags start(int argc, char** argv, std::size_t capacity);

inline void show(const std::string& what, std::size_t bytes) {
  std::cout << what << ": " << memory::format_bytes(bytes) << '\n';
}

}  // namespace lesson
