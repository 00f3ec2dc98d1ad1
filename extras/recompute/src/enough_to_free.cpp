// Which live blocks would make room for a request. Freed bytes help only if they form one block of its pool, or whole
// segments or pages that can go back to the driver.
#include <deque>
#include <unordered_map>

#include "extras/recompute/src/value.hpp"
#include "memory/internal/caching_allocator.hpp"

namespace tare::detail::recompute {
namespace {

/// Neighbours that are free, or might be made so.
struct Run : std::deque<const Block*> {
  std::size_t bytes() const { return back()->offset + back()->size - front()->offset; }

  std::size_t releasable() const {
    if (!front()->expandable) return front()->previous == nullptr && back()->next == nullptr ? bytes() : 0;
    const std::size_t page = front()->page();
    const std::size_t begin = front()->whole_pages(front()->offset);
    return std::max((front()->offset + bytes()) / page * page, begin) - begin;
  }
};

/// The cpu's blocks lie in no segments, so any of them help.
std::vector<std::size_t> enough_on_host(const Allocator& allocator, const Values& offered, std::size_t bytes) {
  const std::size_t wanted = allocator.stats().reserved.current + bytes;
  const std::size_t capacity = allocator.capacity();
  // Within the capacity it was the system that refused, or the rounding that did not fit.
  const std::size_t missing = wanted > capacity ? wanted - capacity : capacity == Allocator::kMaxBytes ? bytes : 1;
  std::vector<std::size_t> chosen;
  for (std::size_t freed = 0; freed < missing; chosen.push_back(chosen.size())) {
    if (chosen.size() == offered.size()) return {};
    freed += offered[chosen.size()]->storage->allocation().size;
  }
  return chosen;
}

}  // namespace

std::vector<std::size_t> enough_to_free(const Allocator& allocator, const Values& offered, std::size_t bytes,
                                        int stream) {
  if (allocator.device().is_cpu()) return enough_on_host(allocator, offered, bytes);
  const auto& caching = static_cast<const CachingAllocator&>(allocator);
  const AllocatorSettings settings = caching.settings();
  const bool is_expandable = settings.expandable_segments;
  const std::size_t reserved = caching.stats().reserved.current;
  const auto lock = caching.lock();
  const Request request = caching.request_for(bytes, stream);
  const Allocator::Shortage shortage = caching.shortage(bytes);
  const std::size_t most = shortage.refusal.empty() ? shortage.limit : 0;
  std::size_t unreserved = most - std::min(most, reserved);
  const std::size_t needed = is_expandable ? request.whole_pages(request.size) : request.segment_size(settings);

  std::unordered_map<const Block*, std::size_t> numbers;
  std::map<std::pair<std::uint64_t, std::size_t>, Run> to_release;
  std::vector<std::size_t> chosen;
  const auto choose = [&](const Run& run) {
    for (const Block* block : run) {
      if (!block->is_free()) chosen.push_back(numbers.at(block));
    }
  };
  for (std::size_t i = 0; i < offered.size() && chosen.empty(); ++i) {
    const Block* const block = offered[i]->storage->allocation().block;
    if (block->other_streams != 0) continue;
    numbers[block] = i;
    const auto can_join = [&](const Block* other) { return Block::is_free(other) || numbers.contains(other); };
    const bool serves = block->small == request.small && block->stream == stream;
    Run run;
    run.push_back(block);
    // It grows toward the cheaper side, and no further than it must.
    while (!serves || run.bytes() < request.size) {
      const Block* const before = run.front()->previous;
      const Block* const after = run.back()->next;
      const auto price = [&](const Block* other) { return other->is_free() ? 0 : numbers.at(other) + 1; };
      if (can_join(before) && (!can_join(after) || price(before) <= price(after))) {
        run.push_front(before);
      } else if (can_join(after)) {
        run.push_back(after);
      } else {
        break;
      }
    }
    if (serves && run.bytes() >= request.size) {
      choose(run);
    } else if (run.releasable() > 0) {
      for (const Block* part : run) {
        if (const auto old = to_release.extract({part->segment, part->offset})) unreserved -= old.mapped().releasable();
      }
      unreserved += run.releasable();
      to_release[{block->segment, run.front()->offset}] = run;
      if (unreserved < needed) continue;
      for (const auto& [place, whole] : to_release) choose(whole);
    }
  }
  return chosen;
}

}  // namespace tare::detail::recompute
