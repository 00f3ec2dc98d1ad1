#pragma once

#include <iosfwd>
#include <string>

namespace tare::detail {

enum class ReplayOutput { Summary, Csv };

/// Runs a trace through the caching allocator, over a driver that takes no real memory.
void replay(const std::string& path, ReplayOutput output, std::ostream& out);

}  // namespace tare::detail
