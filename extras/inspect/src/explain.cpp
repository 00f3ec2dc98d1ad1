#include <algorithm>

#include <tare/inspect/explain.hpp>
#include <tare/memory/memory.hpp>

#include "extras/inspect/src/advice.hpp"
#include "extras/inspect/src/census.hpp"
#include "memory/internal/caching_allocator.hpp"

namespace tare {

using namespace detail;

memory::Explanation memory::explain(Device device) {
  const Survey found = survey(take_census(device));
  Explanation result;
  result.device = device;
  result.capacity = capacity(device);
  result.allocated = found.stats.allocated.current;
  result.reserved = found.stats.reserved.current;
  result.fragmented = found.stats.inactive_split.current;
  if (!device.is_cpu()) result.largest_free = caching_allocator_of(device).largest_free_block();
  if (device.is_cuda()) {
    const MemoryInfo info = mem_get_info(device);
    result.foreign = info.total - std::min(info.total, info.free + result.reserved);
  }

  std::size_t in_storages = 0;
  for (const Finding& finding : found.findings) {
    result.holders.push_back(advise(finding));
    in_storages += finding.holder.bytes;
    for (std::size_t use = 0; use < kUses; ++use) result.by_use.at(use) += finding.by_use.at(use);
  }
  if (result.allocated > in_storages) {
    Holder rest;
    rest.kind = Holder::Kind::Workspace;
    rest.device = device;
    rest.bytes = result.by_use.at(static_cast<std::size_t>(Use::Workspace)) = result.allocated - in_storages;
    rest.summary = "workspaces of running kernels";
    rest.fix = "they go when the kernel has been queued";
    const auto is_smaller = [&](const Holder& other) { return other.bytes + other.host_bytes < rest.bytes; };
    result.holders.insert(std::find_if(result.holders.begin(), result.holders.end(), is_smaller), rest);
  }
  return result;
}

}  // namespace tare
