#pragma once

#include <vector>

#include "memory/internal/caching_allocator.hpp"

namespace tare::detail {

/// Reads a caching allocator's state.
class CacheView {
 public:
  explicit CacheView(const CachingAllocator& allocator) : allocator_(allocator) {}

  /// The events that reserved them, so that a trace can begin in the middle of a run.
  std::vector<MemoryEvent> segments() const;
  std::size_t largest_free_block() const;
  double memory_fraction() const;

 private:
  const CachingAllocator& allocator_;
};

}  // namespace tare::detail
