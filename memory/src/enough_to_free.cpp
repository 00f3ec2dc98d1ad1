// Which live blocks would make room for a request. Freed bytes help only if they form one block of its pool, or whole
// segments or pages that can go back to the driver.
#include <deque>
#include <unordered_map>

#include "memory/src/caching_allocator.hpp"

namespace tare::detail {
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

}  // namespace

std::vector<std::size_t> CachingAllocator::enough_to_free(std::span<const Allocation> offered, std::size_t bytes,
                                                          int stream) const {
  const std::lock_guard lock(mutex_);
  const Request request = request_for(bytes, stream);
  const std::size_t most = driver_->refusal().empty() ? limit().value_or(driver_->capacity()) : 0;
  std::size_t unreserved = most - std::min(most, ledger_.reserved.current);
  const std::size_t needed = settings_.expandable_segments ? request.whole_pages(request.size) : request.segment_size();

  std::unordered_map<const Block*, std::size_t> numbers;
  std::map<std::pair<std::uint64_t, std::size_t>, Run> to_release;
  std::vector<std::size_t> chosen;
  const auto choose = [&](const Run& run) {
    for (const Block* block : run) {
      if (!block->is_free()) chosen.push_back(numbers.at(block));
    }
  };
  for (std::size_t i = 0; i < offered.size() && chosen.empty(); ++i) {
    const Block* const block = offered[i].block;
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

}  // namespace tare::detail
