// expandable_segments:True. A segment is then a long range of addresses for one pool and stream, mapped page by page.
// Its unmapped stretches are blocks too, called gaps, which are neither free nor in use.
#include <algorithm>
#include <utility>

#include "memory/internal/caching_allocator.hpp"

namespace tare::detail {
namespace {

using Op = MemoryEvent::Op;

/// No range is longer, whatever the capacity, so that the host has the addresses for it.
constexpr std::size_t kLongestRange = std::size_t{1} << 40;

bool is_gap(const Block* block) { return block != nullptr && block->is_gap; }
std::size_t reach_of(const Block* block) { return block->size + (is_gap(block->next) ? block->next->size : 0); }

MemoryEvent pages_event(Op op, const Block& range, std::size_t offset, std::size_t size) {
  return {.op = op,
          .stream = static_cast<std::uint8_t>(range.stream),
          .page_mib = static_cast<std::uint8_t>(range.page() / 1_MiB),
          .size = size,
          .segment = range.segment,
          .offset = offset};
}

}  // namespace

/// A block before a gap can grow, so a larger one that cannot is used first.
Block* CachingAllocator::prefer_block_that_cannot_grow(FreeBlocks::iterator fit) {
  const auto end = pool_of(**fit).blocks.end();
  for (auto next = std::next(fit); next != end && (*next)->stream == (*fit)->stream && reach_of(*next) < reach_of(*fit);
       ++next)
    fit = next;
  return *fit;
}

Block* CachingAllocator::expand(const Request& request) {
  if (request.size > driver_->capacity()) return nullptr;
  Block* block = nullptr;
  for (auto entry = gaps_.begin(); block == nullptr && entry != gaps_.end(); ++entry) {
    Block* const gap = entry->second;
    if (gap->stream != request.stream || gap->small != request.small) continue;
    Block* const start = Block::is_free(gap->previous) ? gap->previous : gap;
    std::size_t run = 0;
    for (const Block* part = start; run < request.size && (Block::is_free(part) || is_gap(part)); part = part->next)
      run += part->size;
    if (run >= request.size) block = start;
  }
  if (block == nullptr) block = open_range(request, 0, 0);
  if (is_gap(block)) block = map(block, request.size);
  while (block != nullptr && block->size < request.size) block = map(block->next, request.size - block->size);
  return block;
}

Block* CachingAllocator::open_range(const Request& request, std::uint64_t number, std::size_t least) {
  const std::size_t capacity = std::min(driver_->capacity(), kLongestRange);
  const std::size_t size = request.whole_pages(std::max({capacity + capacity / 8, least, request.size}));
  stock_spare_records();
  const std::optional<void*> start = driver_->open_range(size, request.page());
  if (!start) return nullptr;
  Block* gap = new_record(request, number != 0 ? number : driver_->next_segment(0), *start);
  gap->size = size;
  gap->expandable = gap->is_gap = true;
  segments_[gap->segment] = {size, gap->stream, false, static_cast<std::uint8_t>(request.page() / 1_MiB)};
  return gaps_[{gap->segment, 0}] = gap;
}

/// Maps the low end of a gap, and returns the free block that this becomes part of.
Block* CachingAllocator::map(Block* gap, std::size_t bytes) {
  const std::size_t size = std::min(gap->size, gap->whole_pages(bytes));
  if (would_pass_limit(size)) return nullptr;
  stock_spare_records();
  if (!driver_->map(gap->segment_start, gap->offset, size)) return nullptr;
  gaps_.erase({gap->segment, gap->offset});
  if (size < gap->size) {
    Block* const rest = split(gap, size);
    rest->is_gap = true;
    gaps_[{rest->segment, rest->offset}] = rest;
  }
  gap->is_gap = false;
  ledger_.add(&memory::PoolStats::reserved, gap->small, size);
  ++ledger_.device_allocs;
  report(pages_event(Op::Reserve, *gap, gap->offset, size));
  return merge_free(gap);
}

/// Gives back the whole pages within a free block.
void CachingAllocator::unmap(Block* block) {
  const std::size_t page = block->page();
  const std::size_t begin = block->whole_pages(block->offset);
  const std::size_t end = (block->offset + block->size) / page * page;
  if (begin >= end) return;
  stock_spare_records();
  remove_from_pool(block);
  if (begin > block->offset) add_to_pool(std::exchange(block, split(block, begin - block->offset)));
  if (end < block->offset + block->size) add_to_pool(split(block, end - begin));
  driver_->unmap(block->segment_start, begin, end - begin);
  ledger_.remove(&memory::PoolStats::reserved, block->small, end - begin);
  ++ledger_.device_frees;
  report(pages_event(Op::Release, *block, begin, end - begin));

  block->is_gap = true;
  if (is_gap(block->previous)) block = block->previous;
  gaps_[{block->segment, block->offset}] = block;
  while (is_gap(block->next)) {
    gaps_.erase({block->segment, block->next->offset});
    absorb_next(block);
  }
  if (block->previous != nullptr || block->next != nullptr) return;
  driver_->close_range(block->segment_start, block->size);
  gaps_.erase({block->segment, 0});
  segments_.erase(block->segment);
  retire_record(block);
}

}  // namespace tare::detail
