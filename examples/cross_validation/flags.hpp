#pragma once

#include <cstdint>
#include <string>

#include <tare/memory/device.hpp>

struct Flags {
  std::string data = "/usr/share/datasets/fashion-mnist";
  int folds = 5;
  int epochs = 1;
  std::int64_t samples = 60000;
  std::int64_t batch_size = 64;
  tare::Device device;
  std::size_t capacity = 0;
  std::uint64_t seed = 0;
  bool amp = false;
};

/// Ends the program after --help, or a mistake.
Flags parse_flags(int argc, char** argv);
