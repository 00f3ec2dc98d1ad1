#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include <tare/memory/device.hpp>

inline constexpr const char* kDebianData = "/usr/share/datasets/fashion-mnist";

struct Flags {
  std::string data = std::filesystem::exists(kDebianData) ? kDebianData : "fashion-mnist";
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
