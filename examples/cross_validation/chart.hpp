#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <tare/memory/error.hpp>

/// Shows a fold's progress as dots, notes the device's memory at each, and draws that over time.
class MemoryChart {
 public:
  MemoryChart(tare::Device device, int folds);

  void show_progress(std::int64_t step, std::int64_t steps);
  /// Notes the fold's peak.
  void end_fold();
  void end_in_failure(const tare::OutOfMemoryError& error);

  std::string draw() const;

 private:
  struct Column {
    std::size_t allocated;
    std::size_t reserved;
  };

  tare::Device device_;
  std::int64_t dots_per_fold_;
  std::int64_t dots_ = 0;
  std::vector<Column> columns_;
  bool failed_ = false;
};
