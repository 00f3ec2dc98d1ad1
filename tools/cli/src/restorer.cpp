#include "tools/cli/src/restorer.hpp"

#include "base/internal/fail.hpp"

namespace tare::detail {

void Restorer::restore_segment(const MemoryEvent& event) {
  const std::lock_guard lock(allocator_.mutex_);
  const Request request{event.stream, event.size, event.page_mib != 0 ? event.page_mib == 2 : event.size == 2_MiB};
  const auto refuse = [&] {
    fail("the segment {} of {} bytes overlaps another, or does not fit", event.segment, event.size);
  };
  if (event.size == 0) refuse();
  if (event.page_mib == 0) {
    if (allocator_.segments_.contains(event.segment) ||
        allocator_.add_segment(request, event.size, event.segment != 0 ? std::optional(event.segment) : std::nullopt) ==
            nullptr)
      refuse();
    return;
  }
  if (!allocator_.segments_.contains(event.segment))
    allocator_.open_range(request, event.segment, event.offset + event.size);
  const auto after = allocator_.gaps_.upper_bound({event.segment, event.offset});
  Block* gap = after != allocator_.gaps_.begin() ? std::prev(after)->second : nullptr;
  if (gap == nullptr || gap->segment != event.segment || gap->small != request.small ||
      (event.offset | event.size) % 2_MiB != 0 || event.offset > gap->offset + gap->size)
    refuse();
  // A range is as long as the capacity allows, which the recorded run's may have exceeded.
  if (gap->next == nullptr && gap->offset + gap->size < event.offset + event.size) {
    gap->size = (allocator_.segments_[event.segment].size = event.offset + event.size) - gap->offset;
  }
  if (gap->offset + gap->size < event.offset + event.size) refuse();
  if (gap->offset < event.offset) {
    allocator_.stock_spare_records();
    gap = allocator_.split(gap, event.offset - gap->offset);
    gap->is_gap = true;
  }
  if (allocator_.map(gap, event.size) == nullptr) refuse();
}

std::vector<Allocation> Restorer::restore_blocks(std::span<const MemoryEvent> events) {
  const std::lock_guard lock(allocator_.mutex_);
  std::map<std::pair<std::uint64_t, std::size_t>, Block*> free;
  for (const auto* pool : {&allocator_.small_pool_, &allocator_.large_pool_}) {
    for (Block* block : pool->blocks) free[{block->segment, block->offset}] = block;
  }
  std::vector<Allocation> allocations;
  for (const MemoryEvent& event : events) {
    const auto after = free.upper_bound({event.segment, event.offset});
    Block* block = after != free.begin() ? std::prev(after)->second : nullptr;
    if (block == nullptr || block->segment != event.segment || event.size == 0 ||
        event.offset + event.size > block->offset + block->size) {
      for (const Allocation& allocation : allocations) {
        allocator_.ledger_.take_back(allocation.block->small, allocation.size);
        allocator_.make_free(allocation.block);
      }
      fail("the block of {} bytes at offset {} of segment {} overlaps another, or lies in no segment", event.size,
           event.offset, event.segment);
    }
    free.erase(std::prev(after));
    allocator_.stock_spare_records();
    count_split(*block, -1);
    allocator_.remove_from_pool(block);
    const auto keep_free = [&](Block* piece) {
      allocator_.add_to_pool(free[{piece->segment, piece->offset}] = piece);
      count_split(*piece, 1);
    };
    if (block->offset < event.offset)
      keep_free(std::exchange(block, allocator_.split(block, event.offset - block->offset)));
    if (event.size < block->size) keep_free(allocator_.split(block, event.size));
    allocations.push_back(allocator_.hand_out(block, event.bytes));
  }
  return allocations;
}

void Restorer::release_if_free(std::uint64_t segment) {
  const std::lock_guard lock(allocator_.mutex_);
  allocator_.collect_pending();
  const auto found = allocator_.segments_.find(segment);
  if (found == allocator_.segments_.end()) return;
  for (auto* pool : {&allocator_.small_pool_, &allocator_.large_pool_}) {
    Block key{{found->second.stream, found->second.size}, segment};
    const auto block = pool->blocks.find(&key);
    if (block != pool->blocks.end() && (*block)->is_whole_segment()) return allocator_.release_segment(*block);
  }
}

void Restorer::count_split(const Block& block, int sign) {
  if (!block.is_split()) return;
  allocator_.ledger_.replace(&memory::PoolStats::inactive_split, block.small, sign < 0 ? block.size : 0,
                             sign > 0 ? block.size : 0);
  allocator_.ledger_.replace(&memory::PoolStats::inactive_split_blocks, block.small, sign < 0 ? 1 : 0,
                             sign > 0 ? 1 : 0);
}

}  // namespace tare::detail
