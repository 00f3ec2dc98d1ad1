#include "chart.hpp"

#include <algorithm>
#include <cstdio>

#include <fmt/format.h>

#include <tare/memory/memory.hpp>

namespace memory = tare::memory;

MemoryChart::MemoryChart(tare::Device device, int folds)
    : device_(device), dots_per_fold_(std::max(1, 60 / folds - 1)) {
  memory::reset_peak(device_);
}

void MemoryChart::show_progress(std::int64_t step, std::int64_t steps) {
  for (; dots_ < dots_per_fold_ * step / steps; ++dots_) {
    columns_.push_back({memory::allocated(device_), memory::reserved(device_)});
    fmt::print(".");
    std::fflush(stdout);
  }
}

void MemoryChart::end_fold() {
  columns_.push_back({memory::max_allocated(device_), memory::max_reserved(device_)});
  memory::reset_peak(device_);
  dots_ = 0;
}

void MemoryChart::end_in_failure(const tare::OutOfMemoryError& error) {
  columns_.push_back({error.figures().allocated, error.figures().reserved});
  failed_ = true;
}

std::string MemoryChart::draw() const {
  constexpr int kRows = 8;
  const std::size_t capacity = memory::capacity(device_);
  std::string text;
  for (int row = kRows; row > 0; --row) {
    const std::size_t middle = capacity / kRows * row - capacity / kRows / 2;
    text += fmt::format("{:>12} |", row % 4 == 0 ? memory::format_bytes(capacity / kRows * row) : "");
    for (const Column& column : columns_) {
      text += column.allocated > middle ? '#' : column.reserved > middle ? '.' : ' ';
    }
    text += failed_ && row == kRows ? " <- out of memory\n" : "\n";
  }
  text += fmt::format("{:>12} +", 0);
  for (std::size_t i = 0; i < columns_.size(); i += dots_per_fold_ + 1) {
    text += fmt::format("{:-<{}}", i / (dots_per_fold_ + 1) + 1, dots_per_fold_ + 1);
  }
  return text + fmt::format("\n{:14}# allocated   . reserved   by fold, whose last column is its peak\n", "");
}
