#pragma once

#include <span>
#include <vector>

#include "memory/internal/caching_allocator.hpp"

namespace tare::detail {

/// Puts an allocator into the state that a trace describes, so that a replay can begin in the middle of a run. It
/// throws if the events do not fit together.
class Restorer {
 public:
  explicit Restorer(CachingAllocator& allocator) : allocator_(allocator) {}

  void restore_segment(const MemoryEvent& event);
  std::vector<Allocation> restore_blocks(std::span<const MemoryEvent> events);
  void release_if_free(std::uint64_t segment);

 private:
  void count_split(const Block& block, int sign);

  CachingAllocator& allocator_;
};

}  // namespace tare::detail
