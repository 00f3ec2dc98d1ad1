// The last resort. Tensors that the user holds cannot be dropped, and if they were made between others that could, they
// end up pinning every segment. So some of them move into the gaps elsewhere.
#include <algorithm>
#include <set>

#include "memory/src/caching_allocator.hpp"
#include "memory/src/scoped.hpp"
#include "tensor/src/copy.hpp"
#include "tensor/src/tape/value.hpp"

namespace tare::detail::tape {
namespace {

using Page = std::pair<std::uint64_t, std::size_t>;

Page page_at(const Block& block, std::size_t offset) { return {block.segment, (block.offset + offset) / block.page()}; }

}  // namespace

bool compact(Allocator& allocator, std::size_t bytes, Values offered) {
  if (allocator.device().is_cpu() || is_in_kernel || state().is_compacting) return false;
  const Scoped once(state().is_compacting, true);
  const Scoped untaped(taping_since, kNever);
  const std::size_t droppable = offered.size();
  const auto size_of = [](const auto& value) { return value->home->allocation().bytes; };
  for (Value* value : state().housed) {
    // No pointer into what a step made is kept anywhere, since data_ptr() takes a storage off the tape.
    if (value->home->comes_from(allocator) && value->maker && !value->is_only_ours() && value->is_private() &&
        size_of(value) < bytes)
      offered.push_back(value->shared_from_this());
  }
  std::stable_sort(offered.begin() + static_cast<std::ptrdiff_t>(droppable), offered.end(),
                   [&](const auto& a, const auto& b) { return size_of(a) < size_of(b); });
  const std::vector<std::size_t> chosen = allocator.enough_to_free(blocks_of(offered), bytes, 0);

  // Until the end, these keep the place that is being cleared from being used again.
  std::vector<Ref<Storage>> undropped;
  std::deque<Workspace> in_the_way;
  std::set<Page> pages;
  for (const std::size_t i : chosen) {
    if (i < droppable) undropped.push_back(Ref<Storage>::share(offered[i]->home));
    const Block& block = *offered[i]->home->allocation().block;
    pages.insert({page_at(block, 0), page_at(block, block.size - 1)});
  }
  const auto view = [&](const Allocation& block) {
    return bytes_of(Ref<Storage>::adopt(new Storage(block.data, block.bytes)), allocator.device());
  };
  for (const std::size_t i : chosen) {
    while (i >= droppable && offered[i]->home != nullptr) {
      const Allocation old = offered[i]->home->allocation();
      const std::optional<Allocation> place = static_cast<CachingAllocator&>(allocator).allocate_if_easy(old.bytes, 0);
      if (!place && !make_room(allocator, {old.bytes, 0, 0})) return false;
      if (!place) continue;
      Allocation& held = in_the_way.emplace_back(allocator, *place).allocation();
      if (pages.contains(page_at(*held.block, 0))) continue;
      compute::copy_into(view(held), view(old));
      offered[i]->home->swap_blocks(held);
      break;
    }
  }
  undropped.clear();
  for (const std::size_t i : chosen) {
    if (i < droppable) drop(*offered[i]);
  }
  return !chosen.empty();
}

}  // namespace tare::detail::tape
