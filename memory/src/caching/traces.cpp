// Describes the allocator's state as events, so that a trace can begin in the middle of a run.
#include <algorithm>

#include "memory/internal/caching_allocator.hpp"

namespace tare::detail {

MemoryEvent CachingAllocator::segment_event(MemoryEvent::Op op, int stream, std::uint64_t segment, std::size_t size) {
  return {.op = op, .stream = static_cast<std::uint8_t>(stream), .size = size, .segment = segment};
}

MemoryEvent CachingAllocator::describe(const Allocation& allocation) const {
  const Block& block = *allocation.block;
  MemoryEvent event = segment_event(MemoryEvent::Op::Alloc, block.stream, block.segment, block.size);
  event.use = allocation.use;
  event.id = reinterpret_cast<std::uintptr_t>(&block);
  event.bytes = allocation.bytes;
  event.offset = block.offset;
  return event;
}

std::vector<MemoryEvent> CachingAllocator::segments() const {
  const std::lock_guard lock(mutex_);
  std::vector<MemoryEvent> events;
  for (const auto& [number, segment] : segments_) {
    if (segment.page_mib != 0) list_mapped(number, segment, events);
    if (segment.page_mib == 0)
      events.push_back(segment_event(MemoryEvent::Op::Reserve, segment.stream, number, segment.size));
  }
  return events;
}

std::size_t CachingAllocator::largest_free_block() const {
  const std::lock_guard lock(mutex_);
  std::size_t largest = 0;
  for (const Pool* pool : {&small_pool_, &large_pool_}) {
    for (const Block* block : pool->blocks) largest = std::max(largest, block->size);
  }
  return largest;
}

}  // namespace tare::detail
