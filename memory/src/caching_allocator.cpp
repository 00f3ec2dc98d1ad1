#include "memory/src/caching_allocator.hpp"

#include <bit>
#include <iterator>
#include <utility>

#include "memory/src/fail.hpp"
#include "memory/src/op_scope.hpp"
#include "memory/src/poison.hpp"

namespace tare::detail {
namespace {

using memory::PoolStats;
using Op = MemoryEvent::Op;

constexpr std::size_t kLargestSmallRequest = 1_MiB;

std::uint64_t bit_of(int stream) { return std::uint64_t{1} << stream; }

MemoryEvent event_on(int stream, Op op, std::uint64_t segment = 0, std::size_t size = 0) {
  return {.op = op, .stream = static_cast<std::uint8_t>(stream), .size = size, .segment = segment};
}

/// The first block of the stream with at least `size` bytes, or else whatever follows that stream's blocks.
FreeBlocks::iterator first_fit(FreeBlocks& blocks, int stream, std::size_t size) {
  const Request request{stream, size};
  return blocks.empty() || BlockOrder()(*blocks.begin(), request) ? blocks.lower_bound(request) : blocks.begin();
}

}  // namespace

bool BlockOrder::operator()(const Block* a, const Block* b) const {
  return std::tie(a->stream, a->size, a->segment, a->offset) < std::tie(b->stream, b->size, b->segment, b->offset);
}

// This and free() are each compiled as one piece, less the rare paths: the calls would take a third of their time.
[[gnu::flatten]] Allocation CachingAllocator::allocate(std::size_t bytes, int stream) {
  if (bytes == 0) return {};
  std::unique_lock lock(mutex_);
  RequestHistory* const history = requests_.history_for(current_origin, bytes);
  if (!pending_.empty()) collect_pending();

  const Request request = request_for(bytes, stream);
  Block* block = find(request);
  for (int attempts = 0; block == nullptr && ask_for_room(lock, {bytes, stream, attempts}); ++attempts)
    block = find(request);
  // The last resort of a RecomputeGuard: a gap between large blocks.
  if (block == nullptr && request.small && might_make_room()) block = best_fit({stream, request.size, false});
  if (block == nullptr) run_out(lock, bytes, stream, limit().value_or(driver_->capacity()), driver_->refusal());
  if (history != nullptr) history->add(bytes);
  return take(block, request.size, bytes);
}

std::optional<Allocation> CachingAllocator::allocate_if_easy(std::size_t bytes, int stream) {
  if (bytes == 0) return Allocation();
  const std::lock_guard lock(mutex_);
  collect_pending();
  const Request request = request_for(bytes, stream);
  Block* block = best_fit(request);
  if (block == nullptr) block = reserve_segment(request);
  return block != nullptr ? std::optional(take(block, request.size, bytes)) : std::nullopt;
}

[[gnu::flatten]] void CachingAllocator::free(const Allocation& allocation) noexcept {
  Block* block = allocation.block;
  if (block == nullptr) return;
  const std::lock_guard lock(mutex_);
  if (is_recorded()) report(Op::Free, allocation);
  ledger_.take_back(block->small, block->size);
  if (block->oversize) Ledger::remove(ledger_.oversize_allocations, 1);
  if (block->other_streams == 0) return make_free(block);
  for (std::uint64_t streams = block->other_streams; streams != 0; streams &= streams - 1) {
    const int stream = std::countr_zero(streams);
    pending_[stream].push_back({driver_->record(stream), block});
  }
}

void CachingAllocator::record_stream(const Allocation& allocation, int stream) {
  if (allocation.block == nullptr) return;
  const std::lock_guard lock(mutex_);
  if (stream == allocation.block->stream) return;
  allocation.block->other_streams |= bit_of(stream);
  MemoryEvent event = event_on(stream, Op::RecordStream);
  event.id = describe(allocation).id;
  report(event);
}

void CachingAllocator::synchronize(int stream) {
  const std::lock_guard lock(mutex_);
  if (pending_.contains(stream)) report(event_on(stream, Op::Synchronize));
  driver_->synchronize(stream);
}

Driver::Event CachingAllocator::mark(int stream) {
  const std::lock_guard lock(mutex_);
  return driver_->record(stream);
}

bool CachingAllocator::reached(int stream, Driver::Event event) {
  const std::lock_guard lock(mutex_);
  return driver_->finished(stream, event);
}

void CachingAllocator::empty_cache() {
  const std::lock_guard lock(mutex_);
  report({.op = Op::EmptyCache});
  release_cache();
}

std::size_t CachingAllocator::capacity() const {
  const std::lock_guard lock(mutex_);
  return driver_->capacity();
}

void CachingAllocator::set_capacity(std::size_t bytes) {
  const std::lock_guard lock(mutex_);
  driver_->set_capacity(std::min(bytes, kMaxBytes - 1));
  if (ledger_.reserved.current <= bytes) return;
  report({.op = Op::EmptyCache});
  release_cache();
}

MemoryEvent CachingAllocator::describe(const Allocation& allocation) const {
  const Block& block = *allocation.block;
  MemoryEvent event = event_on(block.stream, Op::Alloc, block.segment, block.size);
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
    if (segment.page_mib != 0) list_backed(number, segment, events);
    if (segment.page_mib == 0) events.push_back(event_on(segment.stream, Op::Reserve, number, segment.size));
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

double CachingAllocator::memory_fraction() const {
  const std::lock_guard lock(mutex_);
  return memory_fraction_;
}

AllocatorSettings CachingAllocator::settings() const {
  const std::lock_guard lock(mutex_);
  return settings_;
}

void CachingAllocator::set_memory_fraction(double fraction) {
  if (!(fraction >= 0 && fraction <= 1)) fail("the memory fraction is {}, but must be from 0 to 1", fraction);
  const std::lock_guard lock(mutex_);
  memory_fraction_ = fraction;
}

void CachingAllocator::set_settings(const AllocatorSettings& settings) {
  const std::lock_guard lock(mutex_);
  if (settings.expandable_segments && !driver_->has_ranges())
    fail("tare has no expandable_segments on {}; try them on sim or meta, or in tare replay", device());
  settings_ = settings;
}

void CachingAllocator::refuse_when(std::function<bool()> refuses) {
  const std::lock_guard lock(mutex_);
  refuses_ = std::move(refuses);
}

std::optional<std::size_t> CachingAllocator::limit() const {
  if (memory_fraction_ == 1) return std::nullopt;
  return static_cast<std::size_t>(memory_fraction_ * static_cast<double>(driver_->capacity()));
}

bool CachingAllocator::would_pass_limit(std::size_t more) const {
  const auto most = limit();
  return most && ledger_.reserved.current + more > *most;
}

// Finding a block

Request CachingAllocator::request_for(std::size_t bytes, int stream) const {
  const std::size_t size = settings_.round(std::min(bytes, kMaxBytes));
  return {.stream = stream, .size = size, .small = size <= kLargestSmallRequest};
}

Block* CachingAllocator::find(const Request& request) {
  if (refuses_ && refuses_()) return nullptr;
  Block* const block = best_fit(request);
  return block != nullptr ? block : grow(request);
}

Block* CachingAllocator::best_fit(const Request& request) {
  Pool& pool = pool_of(request);
  ++pool.searches;
  const auto found = first_fit(pool.blocks, request.stream, request.size);
  if (found == pool.blocks.end() || (*found)->stream != request.stream) return nullptr;
  // Oversize blocks are never split, so they serve only requests that nearly fill them.
  const std::size_t too_large = request.size < settings_.max_split_size
                                    ? settings_.max_split_size
                                    : request.size + settings_.max_non_split_rounding;
  Block* const block = (*found)->expandable ? least_reaching(found) : *found;
  return block->size < too_large ? block : nullptr;
}

[[gnu::noinline]] Block* CachingAllocator::grow(const Request& request) {
  collect_garbage();
  Block* block = reserve_segment(request);
  if (block == nullptr && release_oversize_blocks(request)) block = reserve_segment(request);
  if (block != nullptr) return block;
  // Like PyTorch, this does not search again, though a block that was pending might fit now.
  release_cache();
  ++ledger_.alloc_retries;
  return reserve_segment(request);
}

Block* CachingAllocator::reserve_segment(const Request& request) {
  return settings_.expandable_segments ? expand(request) : add_segment(request, request.segment_size(), 0);
}

Block* CachingAllocator::add_segment(const Request& request, std::size_t size, std::uint64_t number) {
  if (would_pass_limit(size)) return nullptr;
  stock_spare_block();
  const std::optional<void*> start = driver_->reserve(size);
  if (!start) return nullptr;

  ledger_.reserve(request.small, size);
  Block* block = new_block(request, number != 0 ? number : driver_->next_segment(size), *start);
  block->size = size;
  insert(block);
  const bool oversize = size >= settings_.max_split_size;
  segments_[block->segment] = {size, block->stream, oversize};
  if (oversize) Ledger::add(ledger_.oversize_segments, 1);
  report(event_on(block->stream, Op::Reserve, block->segment, size));
  return block;
}

/// Hands out the low end of a free block, and leaves the rest free if it is worth keeping.
Allocation CachingAllocator::take(Block* block, std::size_t size, std::size_t bytes) {
  stock_spare_block();
  const bool small = block->small;
  const std::size_t split_before = block->is_split() ? block->size : 0;
  const std::size_t rest = block->size - size;
  const bool splits =
      small || block->expandable ? rest >= 512 : rest > kLargestSmallRequest && size < settings_.max_split_size;
  if (splits) {
    // The free record stays, as the rest, since it seldom has to move in its pool.
    Block* const remainder = std::exchange(block, new_block(*block, block->segment, block->segment_start));
    block->size = size;
    block->expandable = remainder->expandable;
    block->offset = std::exchange(remainder->offset, remainder->offset + size);
    block->next = remainder;
    block->previous = std::exchange(remainder->previous, block);
    if (block->previous != nullptr) block->previous->next = block;
    resize(remainder, rest);
  } else {
    extract(block);
  }
  if (!block->expandable) {
    ledger_.replace(&PoolStats::inactive_split, small, split_before, splits ? rest : 0);
    ledger_.replace(&PoolStats::inactive_split_blocks, small, split_before > 0 ? 1 : 0, splits ? 1 : 0);
  }
  return hand_out(block, bytes);
}

Allocation CachingAllocator::hand_out(Block* block, std::size_t bytes) {
  block->requested = bytes;
  block->oversize = block->size >= settings_.max_split_size;
  if (block->oversize) Ledger::add(ledger_.oversize_allocations, 1);
  ledger_.hand_out(block->small, block->size, bytes);
  auto* start = static_cast<char*>(block->segment_start);
  void* const data = start == nullptr ? nullptr : start + block->offset;
  if (!device().is_cuda()) set_poisoned(data, bytes, false);
  if (is_recorded()) report(Op::Alloc, {data, bytes, block, block->size});
  return {data, bytes, block, block->size};
}

// Freeing a block

void CachingAllocator::make_free(Block* block) noexcept {
  if (!device().is_cuda() && block->segment_start != nullptr)
    set_poisoned(static_cast<char*>(block->segment_start) + block->offset, block->size, true);
  ledger_.deactivate(block->small, block->size, block->requested);
  merge_free(block);
}

Block* CachingAllocator::merge_free(Block* block) noexcept {
  const std::size_t own_size = block->size;
  Block* const first = Block::is_free(block->previous) ? block->previous : block;
  Block* const last = Block::is_free(block->next) ? block->next : block;
  const std::size_t merged_blocks = (first != block ? 1 : 0) + (last != block ? 1 : 0);
  const std::size_t size = last->offset + last->size - first->offset;
  if (merged_blocks == 0) {
    insert(block);
  } else {
    // A neighbour's record takes in the others.
    Block* const kept = last != block ? last : first;
    kept->offset = first->offset;
    kept->previous = first->previous;
    kept->next = last->next;
    if (kept->previous != nullptr) kept->previous->next = kept;
    if (kept->next != nullptr) kept->next->previous = kept;
    if (merged_blocks == 2) {
      extract(first);
      first->next = std::exchange(spare_, first);
    }
    block->next = std::exchange(spare_, block);
    block = kept;
    resize(block, size);
  }
  if (block->expandable) return block;
  const std::size_t merged_bytes = size - own_size;
  const bool whole = block->is_whole_segment();
  ledger_.replace(&PoolStats::inactive_split, block->small, merged_bytes, whole ? 0 : block->size);
  ledger_.replace(&PoolStats::inactive_split_blocks, block->small, merged_blocks, whole ? 0 : 1);
  return block;
}

[[gnu::noinline]] void CachingAllocator::collect_pending() {
  for (auto entry = pending_.begin(); entry != pending_.end();) {
    auto& [stream, queue] = *entry;
    for (; !queue.empty() && driver_->finished(stream, queue.front().event); queue.pop_front()) {
      Block* block = queue.front().block;
      block->other_streams &= ~bit_of(stream);
      if (block->other_streams == 0) make_free(block);
    }
    entry = queue.empty() ? pending_.erase(entry) : std::next(entry);
  }
}

// Giving segments back

void CachingAllocator::release_segment(Block* block) {
  driver_->release(block->segment_start, block->size);
  extract(block);
  ledger_.release(block->small, block->size);
  if (segments_.extract(block->segment).mapped().oversize) Ledger::remove(ledger_.oversize_segments, 1);
  report(event_on(block->stream, Op::Release, block->segment, block->size));
  block->next = std::exchange(spare_, block);
}

void CachingAllocator::release_cache() {
  for (const auto& [stream, queue] : pending_) driver_->synchronize(stream);
  collect_pending();
  for (Pool* pool : {&large_pool_, &small_pool_}) {
    for (Block* block : std::vector<Block*>(pool->blocks.begin(), pool->blocks.end())) {
      if (block->is_whole_segment()) release_segment(block);
      if (block->expandable) unback(block);
    }
  }
}

/// Tries to make room without emptying the whole cache, and says whether it released enough.
bool CachingAllocator::release_oversize_blocks(const Request& request) {
  const std::size_t needed = std::max(request.size, settings_.max_split_size);
  FreeBlocks& blocks = pool_of(request).blocks;
  // An oversize block is a whole segment, unless the setting changed after it was split.
  const auto can_go = [&](const Block* block) {
    return block->stream == request.stream && block->size >= settings_.max_split_size && block->is_whole_segment();
  };
  const auto fit = first_fit(blocks, request.stream, needed);
  if (fit != blocks.end() && can_go(*fit)) {
    release_segment(*fit);
    return true;
  }
  std::size_t released = 0;
  while (released < needed && fit != blocks.begin() && can_go(*std::prev(fit))) {
    released += (*std::prev(fit))->size;
    release_segment(*std::prev(fit));
  }
  return released >= needed;
}

/// Above the threshold, releases the large segments that have lain unused for longer than average.
void CachingAllocator::collect_garbage() {
  const auto most = limit();
  if (!most || settings_.garbage_collection_threshold == 0) return;
  const auto target = static_cast<std::size_t>(settings_.garbage_collection_threshold * static_cast<double>(*most));
  const auto age = [&](const Block* block) { return large_pool_.searches - block->freed_at; };

  std::vector<Block*> candidates;
  for (Block* block : large_pool_.blocks) {
    if (block->is_whole_segment()) candidates.push_back(block);
  }
  while (ledger_.reserved.current > target && !candidates.empty()) {
    std::uint64_t total_age = 0;
    for (const Block* block : candidates) total_age += age(block);
    std::vector<Block*> younger;
    for (Block* block : candidates) {
      if (age(block) * candidates.size() >= total_age) {
        release_segment(block);
      } else {
        younger.push_back(block);
      }
    }
    candidates = std::move(younger);
  }
}

// Block records

/// Allocates ahead of any change, so that a std::bad_alloc finds the allocator whole.
void CachingAllocator::stock_spare_block(int count) {
  while (spare_ == nullptr || (count > 1 && spare_->next == nullptr)) {
    FreeBlocks donor{nullptr};
    Block* const block = &records_.emplace_back();
    block->node = donor.extract(donor.begin());
    block->node.value() = block;
    block->next = std::exchange(spare_, block);
  }
}

Block* CachingAllocator::cut(Block* block, std::size_t size) noexcept {
  Block* const rest = new_block(*block, block->segment, block->segment_start);
  rest->expandable = block->expandable;
  rest->size = std::exchange(block->size, size) - size;
  rest->offset = block->offset + size;
  rest->previous = block;
  rest->next = std::exchange(block->next, rest);
  if (rest->next != nullptr) rest->next->previous = rest;
  return rest;
}

Block* CachingAllocator::new_block(const Request& like, std::uint64_t segment, void* segment_start) noexcept {
  Block* block = std::exchange(spare_, spare_->next);
  block->stream = like.stream;
  block->segment = segment;
  block->segment_start = segment_start;
  block->small = like.small;
  block->offset = 0;
  block->expandable = block->is_gap = false;
  block->previous = block->next = nullptr;
  return block;
}

void CachingAllocator::insert(Block* block) noexcept {
  Pool& pool = pool_of(*block);
  block->freed_at = pool.searches;
  block->position = pool.blocks.insert(pool.blocks.begin(), std::move(block->node));
}

void CachingAllocator::resize(Block* block, std::size_t size) noexcept {
  Pool& pool = pool_of(*block);
  const bool shrinks = size < std::exchange(block->size, size);
  const bool stays = shrinks
                         ? block->position == pool.blocks.begin() || BlockOrder()(*std::prev(block->position), block)
                         : block == *pool.blocks.rbegin() || BlockOrder()(block, *std::next(block->position));
  block->freed_at = pool.searches;
  if (stays) return;
  extract(block);
  insert(block);
}

void CachingAllocator::extract(Block* block) noexcept { block->node = pool_of(*block).blocks.extract(block->position); }

}  // namespace tare::detail
