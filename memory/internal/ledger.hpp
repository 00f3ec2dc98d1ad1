#pragma once

#include <array>
#include <cstddef>
#include <string>

#include <tare/memory/stats.hpp>

namespace tare::detail {

/// Keeps an allocator's statistics. Its owner does the locking.
struct Ledger : memory::Stats {
  using Field = memory::Stat memory::PoolStats::*;

  struct Row {
    const char* name;
    Field field;
    bool counts_bytes;
  };
  static constexpr std::array<Row, 9> kRows = {{{"allocated", &PoolStats::allocated, true},
                                                {"active", &PoolStats::active, true},
                                                {"requested", &PoolStats::requested, true},
                                                {"reserved", &PoolStats::reserved, true},
                                                {"inactive split", &PoolStats::inactive_split, true},
                                                {"allocations", &PoolStats::allocations, false},
                                                {"active blocks", &PoolStats::active_blocks, false},
                                                {"segments", &PoolStats::segments, false},
                                                {"inactive split blocks", &PoolStats::inactive_split_blocks, false}}};

  static void add(memory::Stat& stat, std::size_t amount) {
    stat.current += amount;
    stat.added += amount;
    if (stat.current > stat.peak) stat.peak = stat.current;
  }

  static void remove(memory::Stat& stat, std::size_t amount) { stat.current -= amount; }

  PoolStats& pool(bool small) { return small ? small_pool : large_pool; }

  void add(Field field, bool small, std::size_t amount) {
    add(this->*field, amount);
    add(pool(small).*field, amount);
  }

  void remove(Field field, bool small, std::size_t amount) {
    remove(this->*field, amount);
    remove(pool(small).*field, amount);
  }

  /// Counts only the difference, so that a peak never shows both amounts at once.
  void replace(Field field, bool small, std::size_t before, std::size_t after) {
    if (after > before) add(field, small, after - before);
    if (after < before) remove(field, small, before - after);
  }

  void hand_out(bool small, std::size_t size, std::size_t bytes) {
    add(&PoolStats::allocated, small, size);
    add(&PoolStats::allocations, small, 1);
    add(&PoolStats::active, small, size);
    add(&PoolStats::active_blocks, small, 1);
    add(&PoolStats::requested, small, bytes);
  }

  void take_back(bool small, std::size_t size) {
    remove(&PoolStats::allocated, small, size);
    remove(&PoolStats::allocations, small, 1);
  }

  void deactivate(bool small, std::size_t size, std::size_t bytes) {
    remove(&PoolStats::active, small, size);
    remove(&PoolStats::active_blocks, small, 1);
    remove(&PoolStats::requested, small, bytes);
  }

  void reserve(bool small, std::size_t size) {
    add(&PoolStats::reserved, small, size);
    add(&PoolStats::segments, small, 1);
    ++device_allocs;
  }

  void release(bool small, std::size_t size) {
    remove(&PoolStats::reserved, small, size);
    remove(&PoolStats::segments, small, 1);
    ++device_frees;
  }

  /// With `removed`, which is worked out only here.
  memory::Stats stats() const {
    Ledger copy = *this;
    copy.for_each_stat([](memory::Stat& stat) { stat.removed = stat.added - stat.current; });
    return copy;
  }

  void reset_peaks() {
    for_each_stat([](memory::Stat& stat) { stat.peak = stat.current; });
  }

  void for_each_stat(void (*visit)(memory::Stat&)) {
    for (PoolStats* part : {static_cast<PoolStats*>(this), &small_pool, &large_pool}) {
      for (const Row& row : kRows) visit(part->*row.field);
    }
    visit(oversize_allocations);
    visit(oversize_segments);
  }
};

std::string format_summary(const std::string& title, const memory::Stats& stats, std::size_t capacity);

}  // namespace tare::detail
