#pragma once

#include "extras/inspect/src/analysis/advice.hpp"

namespace tare::detail {

/// The health and the cure of a holder whose bytes are mostly its graph's.
Advice advise_on_graph(const Finding& finding, const ProgramFacts& program);

/// Whether one tensor holds the graphs of many steps, where otherwise each step has a tensor of its own.
inline bool is_carried(const Finding& finding) {
  return finding.roots.calls < 3 && finding.graph.passes > finding.roots.calls;
}

}  // namespace tare::detail
