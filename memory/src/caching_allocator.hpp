// PyTorch's CUDA caching allocator, to the byte.
//
// Asking a driver for memory is slow, so the allocator takes whole segments and keeps them. A request is rounded
// and served by the smallest free block of its pool and stream that fits; the rest of that block is split off, and
// merges back when its neighbours are free. Only a wholly free segment can return to the driver, which happens on
// empty_cache() or when the driver refuses. docs/allocator.md has every rule.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <tuple>
#include <vector>

#include "memory/src/allocator.hpp"
#include "memory/src/driver.hpp"
#include "memory/src/settings.hpp"

namespace tare::detail {

/// A rounded size, in one pool and on one stream.
struct Request {
  int stream = 0;
  std::size_t size = 0;
  bool small = false;

  /// Of the segment that is reserved for it.
  std::size_t segment_size() const { return small ? 2_MiB : size < 10_MiB ? 20_MiB : round_up(size, 2_MiB); }
  /// In an expandable segment.
  std::size_t page() const { return small ? 2_MiB : 20_MiB; }
  std::size_t whole_pages(std::size_t bytes) const { return (bytes + page() - 1) / page() * page(); }
};

/// Best fit first. Ties go to the oldest segment, so that no figure depends on the addresses that a driver chose.
struct BlockOrder {
  using is_transparent = void;
  bool operator()(const Block* a, const Block* b) const;
  bool operator()(const Request* a, const Request& b) const {
    return std::tie(a->stream, a->size) < std::tie(b.stream, b.size);
  }
};
using FreeBlocks = std::set<Block*, BlockOrder>;

/// A stretch of a segment, linked to its neighbours there.
struct Block : Request {
  std::uint64_t segment = 0;  ///< Segments are numbered in the order that they were reserved.
  std::size_t offset = 0;
  void* segment_start = nullptr;
  Block* previous = nullptr;
  Block* next = nullptr;

  bool expandable = false;
  bool is_gap = false;
  std::size_t requested = 0;
  bool oversize = false;            ///< Whether it counts among the oversize allocations.
  std::uint64_t other_streams = 0;  ///< A bit for each stream that may still be using it.
  std::uint64_t freed_at = 0;       ///< Its pool's count of searches when it became free.
  /// A free block is at `position` in its pool. Any other holds its own set node, so that freeing never allocates.
  FreeBlocks::iterator position{};
  FreeBlocks::node_type node{};

  bool is_free() const { return node.empty(); }
  static bool is_free(const Block* neighbour) { return neighbour != nullptr && neighbour->is_free(); }
  bool is_whole_segment() const { return !expandable && previous == nullptr && next == nullptr; }
  bool is_split() const { return !expandable && !is_whole_segment(); }
};

class CachingAllocator final : public Allocator {
 public:
  CachingAllocator(Device device, std::unique_ptr<Driver> driver, Listener* listener = nullptr)
      : Allocator(device, listener), driver_(std::move(driver)) {}
  /// Every allocation must have been freed.
  ~CachingAllocator() override { release_cache(); }

  Allocation allocate(std::size_t bytes, int stream) override;
  void free(const Allocation& allocation) noexcept override;
  void empty_cache() override;
  std::size_t capacity() const override;
  void set_capacity(std::size_t bytes) override;
  MemoryEvent describe(const Allocation& allocation) const override;
  std::vector<MemoryEvent> segments() const override;
  std::vector<std::size_t> enough_to_free(std::span<const Allocation> offered, std::size_t bytes,
                                          int stream) const override;

  double memory_fraction() const;
  void set_memory_fraction(double fraction);
  AllocatorSettings settings() const;
  void set_settings(const AllocatorSettings& settings);
  std::size_t largest_free_block() const;
  /// Once freed, the block is not reused until `stream` has finished the work queued by then.
  void record_stream(const Allocation& allocation, int stream);
  /// For a workspace that has a leaner alternative: nothing, instead of emptying the cache or running out.
  std::optional<Allocation> allocate_if_easy(std::size_t bytes, int stream);

  /// For tests that fail each allocation in turn: a search for a block finds none if this says so.
  void refuse_when(std::function<bool()> refuses);

  // For a replay. Each throws an Error if the events do not fit together.
  void restore_segment(const MemoryEvent& event);
  std::vector<Allocation> restore_blocks(std::span<const MemoryEvent> events);
  void release_if_free(std::uint64_t segment);

  // A simulated device's streams exist only in its driver.
  void synchronize(int stream);
  Driver::Event mark(int stream);
  bool reached(int stream, Driver::Event event);

 private:
  /// Of an expandable segment, whatever the capacity, so that the host has the addresses for it.
  static constexpr std::size_t kLongestRange = std::size_t{1} << 40;

  struct Pool {
    FreeBlocks blocks;
    std::uint64_t searches = 0;
  };
  struct Segment {
    std::size_t size;
    int stream;
    bool oversize;
    std::uint8_t page_mib = 0;
  };
  struct Pending {
    Driver::Event event;
    Block* block;
  };

  Pool& pool_of(const Request& request) { return request.small ? small_pool_ : large_pool_; }
  std::optional<std::size_t> limit() const;
  bool would_pass_limit(std::size_t more) const;

  Request request_for(std::size_t bytes, int stream) const;
  Block* find(const Request& request);
  Block* best_fit(const Request& request);
  Block* grow(const Request& request);
  Block* reserve_segment(const Request& request);
  Block* add_segment(const Request& request, std::size_t size, std::uint64_t number);
  Allocation take(Block* block, std::size_t size, std::size_t bytes);
  Allocation hand_out(Block* block, std::size_t bytes);
  void make_free(Block* block) noexcept;
  Block* merge_free(Block* block) noexcept;
  void collect_pending();

  void release_segment(Block* block);
  void release_cache();
  bool release_oversize_blocks(const Request& request);
  void collect_garbage();

  Block* least_reaching(FreeBlocks::iterator fit);
  Block* expand(const Request& request);
  Block* open_range(const Request& request, std::uint64_t number, std::size_t least);
  Block* back(Block* gap, std::size_t bytes);
  void unback(Block* block);
  void list_backed(std::uint64_t number, const Segment& range, std::vector<MemoryEvent>& events) const;
  void count_split(const Block& block, int sign);

  void stock_spare_block(int count = 1);
  /// Leaves a block that is in no pool with `size` bytes, and returns the rest.
  Block* cut(Block* block, std::size_t size) noexcept;
  Block* new_block(const Request& like, std::uint64_t segment, void* segment_start) noexcept;
  void insert(Block* block) noexcept;
  void resize(Block* block, std::size_t size) noexcept;
  void extract(Block* block) noexcept;

  std::unique_ptr<Driver> driver_;
  std::function<bool()> refuses_;
  AllocatorSettings settings_;
  double memory_fraction_ = 1;
  Pool small_pool_;
  Pool large_pool_;
  std::map<int, std::deque<Pending>> pending_;  ///< By stream, oldest first.
  std::map<std::uint64_t, Segment> segments_;
  std::map<std::pair<std::uint64_t, std::size_t>, Block*> gaps_;  ///< By segment and offset.
  std::deque<Block> records_;  ///< Owns every Block. The unused ones are chained from `spare_`.
  Block* spare_ = nullptr;
};

}  // namespace tare::detail
