// The caching allocator cuts its segments into blocks:
//
//   a segment of 20 MiB:  | in use, 4 MiB | free, 6 MiB | in use, 2 MiB | free, 8 MiB |
//
// Here 6 MiB are allocated and 20 MiB are reserved. 14 MiB are free, and yet a request for 10 MiB needs a new segment.
// That is fragmentation. Nor can this segment go back to the driver, for as long as any block of it is in use.
#pragma once

#include <cstddef>
#include <cstdint>
#include <set>
#include <tuple>

#include "memory/internal/settings.hpp"

namespace tare::detail {

/// What a block must be to serve a request. Small and large requests have separate pools of segments, so that a small
/// tensor that lives long cannot keep a large segment from being released.
struct Request {
  int stream = 0;        ///< A block is reused only on the stream that it was first used on.
  std::size_t size = 0;  ///< The bytes asked for, rounded up.
  bool small = false;    ///< Which pool it belongs to.

  /// The size of the segment to reserve if no free block fits. A larger one than needed serves later requests too.
  std::size_t segment_size(const AllocatorSettings& settings) const {
    if (small) return 2_MiB;
    return size < 10_MiB ? settings.large_segment_size : round_up(size, 2_MiB);  // The setting is 20 MiB by default.
  }

  // An expandable segment grows by whole pages.
  std::size_t page() const { return small ? 2_MiB : 20_MiB; }
  std::size_t whole_pages(std::size_t bytes) const { return (bytes + page() - 1) / page() * page(); }
};

struct Block;

/// Orders the free blocks by stream and then by size, so that a search finds the smallest that fits: the best fit.
struct BlockOrder {
  using is_transparent = void;  ///< Lets a set of blocks be searched for a Request.
  bool operator()(const Block* a, const Block* b) const;
  bool operator()(const Request* a, const Request& b) const {
    return std::tie(a->stream, a->size) < std::tie(b.stream, b.size);
  }
};
using FreeBlocks = std::set<Block*, BlockOrder>;

/// A part of a segment, free or in use. It has a Request's fields, but here `size` is the block's own.
struct Block : Request {
  std::uint64_t segment = 0;  ///< The number of its segment.
  void* segment_start = nullptr;
  std::size_t offset = 0;  ///< From the start of the segment.
  // Its neighbours in the segment, which are null at the ends.
  Block* previous = nullptr;
  Block* next = nullptr;

  std::size_t requested = 0;        ///< The bytes asked for, before rounding.
  std::uint64_t other_streams = 0;  ///< A bit for each other stream that may still be using it.

  /// Where a free block is in its pool's set.
  FreeBlocks::iterator position{};
  /// Its entry of that set, kept here while the block is in use, so that freeing never allocates. Empty if it is free.
  FreeBlocks::node_type set_entry{};

  // These matter only under certain settings.
  bool oversize = false;       ///< Whether it was at least max_split_size when it was handed out.
  std::uint64_t freed_at = 0;  ///< How often its pool had been searched when it became free.
  bool expandable = false;     ///< Whether its segment is.
  bool is_gap = false;         ///< Whether it is an unmapped part of an expandable segment.

  bool is_free() const { return set_entry.empty(); }
  static bool is_free(const Block* neighbour) { return neighbour != nullptr && neighbour->is_free(); }
  bool is_whole_segment() const { return !expandable && previous == nullptr && next == nullptr; }
  bool is_split() const { return !expandable && !is_whole_segment(); }
};

/// Among blocks of one size the oldest segment comes first, so no figure depends on the addresses that a driver chose.
inline bool BlockOrder::operator()(const Block* a, const Block* b) const {
  return std::tie(a->stream, a->size, a->segment, a->offset) < std::tie(b->stream, b->size, b->segment, b->offset);
}

}  // namespace tare::detail
