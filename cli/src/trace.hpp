// Reads a trace: JSON lines, a header and then one event a line. docs/traces.md has the format.
#pragma once

#include <string>
#include <vector>

#include "inspect/src/timeline.hpp"

namespace tare::detail {

/// One device's part of a file.
struct Trace {
  static constexpr std::size_t kMaxLineBytes = std::size_t{1} << 20;
  static constexpr int kMaxNesting = 32;

  /// "trace.jsonl:7".
  std::string where(std::size_t event) const;

  std::string path;
  Timeline timeline;
  std::vector<std::size_t> lines{};  ///< Of each event, if the file has lines.
};

/// Without a device, the file's first.
Trace read_trace(const std::string& path, const std::string& device = "");

}  // namespace tare::detail
