#pragma once

#include <cstddef>

namespace tare::memory {

struct Stat {
  std::size_t current = 0;
  std::size_t peak = 0;
  std::size_t added = 0;    ///< All increases so far.
  std::size_t removed = 0;  ///< All decreases so far.
};

/// A block is live (a tensor has it), pending (freed, but another stream may still use it) or free.
struct PoolStats {
  Stat allocated;       ///< Bytes of live blocks, rounded as the allocator rounds them.
  Stat reserved;        ///< Bytes held from the driver.
  Stat requested;       ///< Unrounded bytes of live and pending blocks.
  Stat active;          ///< Bytes of live and pending blocks.
  Stat inactive_split;  ///< Free bytes that share a segment with an active block, and so cannot be released.
  Stat allocations;     ///< Live blocks.
  Stat segments;
  Stat active_blocks;
  Stat inactive_split_blocks;
};

/// The figures of torch.cuda.memory_stats(): both pools together, then each alone.
struct Stats : PoolStats {
  PoolStats small_pool;  ///< Requests up to 1 MiB.
  PoolStats large_pool;
  Stat oversize_allocations;  ///< Live blocks of at least max_split_size_mb.
  Stat oversize_segments;
  std::size_t device_allocs = 0;  ///< Segments obtained from the driver.
  std::size_t device_frees = 0;   ///< Segments given back.
  std::size_t alloc_retries = 0;  ///< Times that the whole cache was released to make room.
  std::size_t ooms = 0;
};

}  // namespace tare::memory
