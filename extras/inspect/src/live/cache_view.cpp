#include "extras/inspect/internal/cache_view.hpp"

#include <algorithm>

namespace tare::detail {

std::vector<MemoryEvent> CacheView::segments() const {
  const auto lock = allocator_.lock();
  std::vector<MemoryEvent> events;
  for (const auto& [number, segment] : allocator_.segments_) {
    // An expandable segment has gaps, and any other is one stretch.
    MemoryEvent stretch = CachingAllocator::segment_event(MemoryEvent::Op::Reserve, segment.stream, number, 0);
    stretch.page_mib = segment.page_mib;
    const auto list_up_to = [&](std::size_t end) {
      stretch.size = end - stretch.offset;
      if (stretch.size > 0) events.push_back(stretch);
    };
    const auto& gaps = allocator_.gaps_;
    for (auto gap = gaps.lower_bound({number, 0}); gap != gaps.end() && gap->first.first == number; ++gap) {
      list_up_to(gap->second->offset);
      stretch.offset = gap->second->offset + gap->second->size;
    }
    list_up_to(segment.size);
  }
  return events;
}

std::size_t CacheView::largest_free_block() const {
  const auto lock = allocator_.lock();
  std::size_t largest = 0;
  for (const auto* pool : {&allocator_.small_pool_, &allocator_.large_pool_}) {
    for (const Block* block : pool->blocks) largest = std::max(largest, block->size);
  }
  return largest;
}

double CacheView::memory_fraction() const {
  const auto lock = allocator_.lock();
  return allocator_.memory_fraction_;
}

}  // namespace tare::detail
