#include <algorithm>

#include <tare/memory/memory.hpp>

#include "extras/inspect/internal/cache_view.hpp"
#include "extras/inspect/src/analysis/advice.hpp"
#include "extras/inspect/src/live/census.hpp"
#include "extras/inspect/src/live/examine.hpp"
#include "extras/inspect/src/live/imitation.hpp"
#include "memory/internal/caching_allocator.hpp"
#include "memory/internal/devices.hpp"

namespace tare {
namespace detail {
namespace {

/// What is allocated, but belongs to no storage.
void add_workspaces(memory::Explanation& result, std::size_t bytes) {
  result.by_use.at(static_cast<std::size_t>(memory::Use::Workspace)) = bytes;
  const auto add = [&](std::size_t most, const char* summary) {
    if (std::min(most, bytes) == 0) return;
    memory::Holder& holder = result.holders.emplace_back();
    holder.kind = memory::Holder::Kind::Workspace;
    holder.device = result.device;
    holder.summary = summary;
    bytes -= holder.bytes = std::min(most, bytes);
  };
  const Imitated imitated = imitated_on(result.device);
  add(imitated.cublas_bytes, "workspaces that PyTorch keeps for cuBLAS, one for each thread and stream");
  add(imitated.foreach_bytes, "temporaries of the optimizer's step, as PyTorch's default foreach=True makes them");
  add(bytes, "workspaces of running kernels");
}

}  // namespace

Examination::Examination(Device device) {
  const OwnershipGraph graph = take_census(device);
  found = survey(graph, Ownership(graph));
  explanation.device = device;
  explanation.capacity = memory::capacity(device);
  explanation.allocated = found.stats.allocated.current;
  explanation.reserved = found.stats.reserved.current;
  explanation.fragmented = found.stats.inactive_split.current;
  if (!device.is_cpu()) {
    explanation.largest_free = CacheView(caching_allocator_of(device)).largest_free_block();
    explanation.foreign = caching_allocator_of(device).set_aside();
  }
  if (device.is_cuda()) {
    const memory::MemoryInfo info = memory::mem_get_info(device);
    explanation.foreign = info.total - std::min(info.total, info.free + explanation.reserved);
  }

  std::size_t in_storages = 0;
  for (const Finding& finding : found.findings) {
    for (memory::Holder& holder : holders_of(finding, advise(finding, found.program)))
      explanation.holders.push_back(std::move(holder));
    in_storages += finding.holder.bytes;
    for (std::size_t use = 0; use < memory::kUses; ++use) explanation.by_use.at(use) += finding.by_use.at(use);
  }
  add_workspaces(explanation, explanation.allocated - std::min(explanation.allocated, in_storages));
  std::stable_sort(explanation.holders.begin(), explanation.holders.end(), is_larger);
}

}  // namespace detail

memory::Explanation memory::explain(Device device) { return detail::Examination(device).explanation; }

}  // namespace tare
