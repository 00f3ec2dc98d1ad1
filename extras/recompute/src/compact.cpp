// The last resort. Tensors that the user holds cannot be evicted, and if they were made between others that could, they
// end up pinning every segment. So some of them move into the gaps elsewhere.
#include <algorithm>
#include <set>

#include "extras/recompute/src/scoped.hpp"
#include "extras/recompute/src/value.hpp"
#include "memory/internal/caching_allocator.hpp"
#include "tensor/internal/copy.hpp"

namespace tare::detail::recompute {
namespace {

using Page = std::pair<std::uint64_t, std::size_t>;

Page page_at(const Block& block, std::size_t offset) { return {block.segment, (block.offset + offset) / block.page()}; }

}  // namespace

bool compact(Allocator& allocator, std::size_t bytes, Values offered) {
  if (allocator.device().is_cpu() || is_in_kernel || state().is_compacting) return false;
  const Scoped once(state().is_compacting, true);
  const Scoped paused(is_paused, true);
  const std::size_t evictable = offered.size();
  const auto size_of = [](const auto& value) { return value->storage->allocation().bytes; };
  for (Value* value : state().resident) {
    // No pointer into what a step made is kept anywhere, since data_ptr() takes a storage out of the log.
    if (value->storage->comes_from(allocator) && value->maker && !value->is_held_only_by_graphs() &&
        value->is_private() && size_of(value) < bytes)
      offered.push_back(value->shared_from_this());
  }
  std::stable_sort(offered.begin() + static_cast<std::ptrdiff_t>(evictable), offered.end(),
                   [&](const auto& a, const auto& b) { return size_of(a) < size_of(b); });
  const std::vector<std::size_t> chosen = enough_to_free(allocator, offered, bytes, 0);

  // Until the end, these keep the place that is being cleared from being used again.
  std::vector<Ref<Storage>> not_yet_evicted;
  std::deque<Workspace> in_the_way;
  std::set<Page> pages;
  for (const std::size_t i : chosen) {
    if (i < evictable) not_yet_evicted.push_back(Ref<Storage>::share(offered[i]->storage));
    const Block& block = *offered[i]->storage->allocation().block;
    pages.insert({page_at(block, 0), page_at(block, block.size - 1)});
  }
  const auto view = [&](const Allocation& block) {
    return bytes_of(Ref<Storage>::adopt(new Storage(block.data, block.bytes)), allocator.device());
  };
  for (const std::size_t i : chosen) {
    while (i >= evictable && offered[i]->storage != nullptr) {
      const Allocation old = offered[i]->storage->allocation();
      const std::optional<Allocation> place = static_cast<CachingAllocator&>(allocator).allocate_if_easy(old.bytes, 0);
      if (!place && !evict_for(allocator, {old.bytes, 0, 0})) return false;
      if (!place) continue;
      Allocation& held = in_the_way.emplace_back(allocator, *place).allocation();
      if (pages.contains(page_at(*held.block, 0))) continue;
      compute::copy_into(view(held), view(old));
      offered[i]->storage->swap_blocks(held);
      break;
    }
  }
  not_yet_evicted.clear();
  for (const std::size_t i : chosen) {
    if (i < evictable) evict(*offered[i]);
  }
  return !chosen.empty();
}

}  // namespace tare::detail::recompute
