// Runs a trace's requests through the caching allocator, over a driver that takes no real memory.
#pragma once

#include <functional>
#include <iosfwd>

#include "cli/src/trace.hpp"

namespace tare::detail {

enum class ReplayOutput { Summary, Csv };

void replay(const Trace& trace, ReplayOutput output, std::ostream& out);
/// The trace's timeline if it says where its blocks lay, and otherwise that of its replay.
Timeline placed_timeline(Trace trace);

}  // namespace tare::detail
