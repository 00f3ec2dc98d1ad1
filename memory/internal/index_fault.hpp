#pragma once

#include <cstdint>
#include <string>

#include <tare/memory/call_site.hpp>

namespace tare::detail {

/// Where a kernel reports an index that is out of range. It is host memory, which is read after each wait. A trap
/// would be simpler, but would ruin the context for the rest of the process.
struct IndexFault {
  int claimed = 0;
  int ready = 0;
  std::int64_t index = 0;
  std::int64_t limit = 0;
  Origin origin;
};

inline std::string describe_bad_index(std::int64_t index, std::int64_t limit) {
  const std::string size = std::to_string(limit);
  return "the index " + std::to_string(index) + " is out of range for size " + size +
         "; it must be at least 0 and below " + size;
}

}  // namespace tare::detail
