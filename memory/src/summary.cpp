#include <fmt/format.h>

#include <tare/memory/bytes.hpp>

#include "memory/internal/allocator.hpp"
#include "memory/internal/ledger.hpp"

namespace tare::detail {
namespace {

constexpr std::string_view kColumns = "{:<22}{:>12}{:>12}{:>12}{:>12}\n";

std::string format_row(const char* name, const memory::Stat& stat, bool counts_bytes) {
  const auto cell = [&](std::size_t n) { return counts_bytes ? memory::format_bytes(n) : std::to_string(n); };
  return fmt::format(kColumns, name, cell(stat.current), cell(stat.peak), cell(stat.added), cell(stat.removed));
}

}  // namespace

std::string format_summary(const std::string& title, const memory::Stats& stats, std::size_t capacity) {
  std::string text = title;
  if (capacity < Allocator::kMaxBytes) text += ", capacity " + memory::format_bytes(capacity);
  text += '\n';
  text += fmt::format(kColumns, "", "current", "peak", "added", "removed");
  for (const Ledger::Row& row : Ledger::kRows) {
    text += format_row(row.name, stats.*row.field, row.counts_bytes);
    if (!row.counts_bytes) continue;
    text += format_row("  large pool", stats.large_pool.*row.field, true);
    text += format_row("  small pool", stats.small_pool.*row.field, true);
  }
  text += format_row("oversize allocations", stats.oversize_allocations, false);
  text += format_row("oversize segments", stats.oversize_segments, false);
  return text + fmt::format("device allocs {}, device frees {}, retries {}, out of memory {}\n", stats.device_allocs,
                            stats.device_frees, stats.alloc_retries, stats.ooms);
}

}  // namespace tare::detail
