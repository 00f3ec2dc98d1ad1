// What the recordings must know when this process is one rank of several.
#pragma once

#include <atomic>
#include <string>

namespace tare::detail {

/// Once a World of several has set it, a TraceGuard puts it into its file's name.
inline constinit std::atomic<int> rank_for_traces{-1};

/// "run.jsonl" becomes "run.rank1.jsonl", unless the rank is negative.
std::string path_for_rank(const std::string& path, int rank);

/// For a process that is about to be ended without its exit handlers.
void close_all_traces() noexcept;

}  // namespace tare::detail
