#pragma once

#include <deque>
#include <map>

#include "extras/inspect/internal/stretches.hpp"
#include "extras/inspect/internal/timeline.hpp"

namespace tare::detail {

/// The last events of one device, and the state that the earlier ones left. Its owner does the locking.
class History {
 public:
  struct Entry {
    MemoryEvent event;
    Origin origin;
  };

  explicit History(std::size_t limit) : limit_(limit) {}

  /// A segment or block that was there before the first event.
  void add_to_start(const Entry& entry);
  void add(const Entry& entry);
  void add_mark(const std::string& name);

  std::size_t events() const { return dropped_ + ring_.size(); }
  std::size_t allocated() const { return allocated_; }
  std::size_t peak_allocated() const { return peak_allocated_; }

  /// `live` says what the blocks that have not been freed are used for, by id. For a replay, texts and uses come with
  /// the allocs, from the timeline that was `replayed`.
  Timeline timeline(const std::unordered_map<std::uint64_t, memory::Use>& live,
                    const Timeline* replayed = nullptr) const;

  // Their `after` counts as events() does.
  std::optional<HolderList> peak;
  std::optional<HolderList> failure;

 private:
  void apply_to_start(const Entry& entry);

  std::size_t limit_;
  std::size_t dropped_ = 0;
  std::size_t allocated_ = 0;
  std::size_t peak_allocated_ = 0;
  std::deque<Entry> ring_;
  std::deque<std::string> marks_;  ///< The names of those in the ring.
  std::map<std::uint64_t, Stretches<Entry>> start_segments_;
  std::unordered_map<std::uint64_t, Entry> start_blocks_;
};

}  // namespace tare::detail
