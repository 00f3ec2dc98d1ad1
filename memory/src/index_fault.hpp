#pragma once

#include <cstdint>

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

}  // namespace tare::detail
