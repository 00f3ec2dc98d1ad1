// The last resort. Tensors that the user holds cannot be dropped, and if they were made between others that could, they
// end up pinning every segment. So some of them move into the gaps elsewhere.
#include <set>

#include "memory/src/caching_allocator.hpp"
#include "memory/src/scoped.hpp"
#include "tensor/src/copy.hpp"
#include "tensor/src/tape/value.hpp"

namespace tare::detail::tape {
namespace {

using Page = std::pair<std::uint64_t, std::size_t>;

std::array<Page, 2> ends_of(const Storage& storage) {
  const Block& block = *storage.allocation().block;
  return {
      {{block.segment, block.offset / block.page()}, {block.segment, (block.offset + block.size - 1) / block.page()}}};
}

}  // namespace

bool compact(Allocator& allocator, std::size_t bytes, Values offered) try {
  if (allocator.device().is_cpu() || is_in_kernel || state().is_compacting) return false;
  const Scoped once(state().is_compacting, true);
  const Scoped untaped(taping_since, kNever);
  const std::size_t droppable = offered.size();
  for (Value* value : state().housed) {
    // No pointer into what a step made is kept anywhere, since data_ptr() takes a storage off the tape.
    if (value->home->comes_from(allocator) && value->maker && !value->is_only_ours() && value->is_private())
      offered.push_back(value->shared_from_this());
  }
  const std::vector<std::size_t> chosen = allocator.enough_to_free(blocks_of(offered), bytes, 0);

  // Until the end, these keep the place that is being cleared from being used again.
  std::vector<Ref<Storage>> in_the_way;
  std::set<Page> pages;
  for (const std::size_t i : chosen) {
    if (i < droppable) in_the_way.push_back(Ref<Storage>::share(offered[i]->home));
    for (const Page& page : ends_of(*offered[i]->home)) pages.insert(page);
  }
  for (const std::size_t i : chosen) {
    while (i >= droppable && offered[i]->home != nullptr) {
      const Allocation old = offered[i]->home->allocation();
      const Ref<Storage> place = in_the_way.emplace_back(Ref<Storage>::adopt(new Storage(old.bytes, allocator, 0)));
      if (offered[i]->home == nullptr || pages.contains(ends_of(*place)[0])) continue;
      // Through a stand-in, since another thread may be freeing the storage itself.
      const auto stand_in = Ref<Storage>::adopt(new Storage(old.data, old.bytes));
      compute::copy_into(bytes_of(place, allocator.device()), bytes_of(stand_in, allocator.device()));
      offered[i]->home->swap_blocks(*place);
      break;
    }
  }
  in_the_way.clear();
  for (const std::size_t i : chosen) {
    if (i < droppable) drop(*offered[i]);
  }
  return !chosen.empty();
} catch (const OutOfMemoryError&) {
  return false;
}

}  // namespace tare::detail::tape
