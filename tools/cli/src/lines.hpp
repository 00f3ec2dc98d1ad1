// Live bytes by the line that allocated them. That is all that a snapshot knows: it does not record who holds them.
#pragma once

#include "extras/inspect/internal/timeline.hpp"

namespace tare::detail {

struct GrowingLine {
  std::string origin;
  std::size_t first_bytes;  ///< The least that were live in the first fifth of the history,
  std::size_t last_bytes;   ///< and in the last.
};

/// Those whose least never falls from one fifth to the next, and rises at least three times. The fastest come first.
std::vector<GrowingLine> growing_lines(const Timeline& timeline);
std::string describe(const GrowingLine& line);

/// Nothing if the timeline has no lines.
std::optional<HolderList> lines_at_peak(const Timeline& timeline);

}  // namespace tare::detail
