// Page-locked host memory, which a GPU can copy while the program goes on. It has a caching allocator of its own.
#pragma once

#include <optional>

#include <tare/memory/stream.hpp>

namespace tare::detail {

class CachingAllocator;

/// Without a GPU it hands out ordinary memory, so that the same programs run.
CachingAllocator& pinned_allocator();
/// Does nothing if it was never used.
void empty_pinned_cache();

/// That allocator serves all devices, so it needs one numbering of all their streams.
struct PinnedStreams {
  /// From 1 up, in the order of first use. Nothing, once the numbers have run out.
  static std::optional<int> number_of(const Stream& stream);
  static Stream stream_at(int number);
};

}  // namespace tare::detail
