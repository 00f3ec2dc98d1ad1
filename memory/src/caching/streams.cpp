// Blocks that several streams use. Work on one stream runs in order, so a freed block can be reused there at once. But
// another stream may still be reading it. The block is then pending, until that stream has caught up.
#include <bit>

#include "memory/internal/caching_allocator.hpp"

namespace tare::detail {
namespace {

std::uint64_t bit_of(int stream) { return std::uint64_t{1} << stream; }

}  // namespace

void CachingAllocator::record_stream(const Allocation& allocation, int stream) {
  Block* const block = allocation.block;
  if (block == nullptr) return;
  const std::lock_guard lock(mutex_);
  if (stream == block->stream) return;
  if ((block->other_streams & bit_of(stream)) == 0) spare_pending_.emplace_back();
  block->other_streams |= bit_of(stream);
  report({.op = MemoryEvent::Op::RecordStream,
          .stream = static_cast<std::uint8_t>(stream),
          .id = describe(allocation).id});
}

void CachingAllocator::wait_for_other_streams(Block* block) noexcept {
  for (std::uint64_t streams = block->other_streams; streams != 0; streams &= streams - 1) {
    const int stream = std::countr_zero(streams);
    spare_pending_.front() = {driver_->record(stream), block};
    pending_[stream].splice(pending_[stream].end(), spare_pending_, spare_pending_.begin());
    ++pending_count_;
  }
}

/// Frees the pending blocks whose streams have caught up.
void CachingAllocator::collect_pending() {
  for (int stream = 0; pending_count_ > 0 && stream < kMaxStreams; ++stream) {
    std::list<Pending>& queue = pending_[stream];
    while (!queue.empty() && driver_->finished(stream, queue.front().event)) {
      Block* const block = queue.front().block;
      queue.pop_front();
      --pending_count_;
      block->other_streams &= ~bit_of(stream);
      if (block->other_streams == 0) make_free(block);
    }
  }
}

/// Waits for the streams, and so frees all pending blocks.
void CachingAllocator::finish_pending() {
  for (int stream = 0; stream < kMaxStreams; ++stream) {
    if (!pending_[stream].empty()) driver_->synchronize(stream);
  }
  collect_pending();
}

void CachingAllocator::synchronize(int stream) {
  const std::lock_guard lock(mutex_);
  if (!pending_[stream].empty())
    report({.op = MemoryEvent::Op::Synchronize, .stream = static_cast<std::uint8_t>(stream)});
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

}  // namespace tare::detail
