#pragma once

#include <atomic>
#include <cstdint>

#include "memory/src/current_streams.hpp"
#include "memory/src/devices.hpp"
#include "memory/src/op_scope.hpp"
#include "tensor/src/tracked.hpp"

namespace tare::detail {

struct Value;

/// One block of a device's memory, shared by a tensor and its views.
class Storage final : public Tracked {
 public:
  Storage(std::size_t bytes, Device device) : Storage(bytes, allocator_of(device), current_streams[device]) {}
  Storage(std::size_t bytes, Allocator& allocator, int stream, bool pinned = false)
      : Tracked(Type::Storage),
        allocator_(&allocator),
        allocation_(allocator.allocate(bytes, stream)),
        pinned_(pinned) {
    try {
      enlist();
    } catch (const std::bad_alloc&) {
      allocator.free(allocation_);
      throw;
    }
    allocator.announce_storage();
  }

  /// Memory that the user owns.
  Storage(void* data, std::size_t bytes) : Tracked(Type::Storage), allocation_{data, bytes} { enlist(); }

  const Allocation& allocation() const { return allocation_; }
  bool is_pinned() const { return pinned_; }
  bool is_borrowed() const { return allocator_ == nullptr; }

  bool comes_from(const Allocator& allocator) const { return allocator_ == &allocator && allocation_.size > 0; }

  /// The most telling use that it has had so far.
  memory::Use use() const { return use_.load(std::memory_order_relaxed); }
  void note_use(memory::Use use) {
    if (use > this->use()) use_.store(use, std::memory_order_relaxed);
  }

  /// Whether it was copied from a parameter, or into one.
  bool mirrors_model() const { return mirrors_model_.load(std::memory_order_relaxed); }
  void note_mirrors_model() { mirrors_model_.store(true, std::memory_order_relaxed); }

  /// Times in a row that one line's cat() has taken in its own result, up to 255.
  std::atomic<std::uint8_t> regrowths{0};

  void swap_blocks(Allocation& other) {
    const CensusLock lock;
    std::swap(allocation_, other);
  }

  // For the tape, which changes them under its lock.
  std::atomic<Value*> value{nullptr};
  std::atomic<bool> is_kept_by_tape{false};
  bool is_written = false;

  /// Counts in-place writes, so that the graph can tell when something that it saved has changed.
  std::uint32_t version() const { return version_.load(std::memory_order_relaxed); }

  void note_write(bool counted = true) {
    if (counted) version_.fetch_add(1, std::memory_order_relaxed);
    writer_op_.store(current_origin.op, std::memory_order_relaxed);
    writer_file_.store(current_origin.site.file, std::memory_order_relaxed);
    writer_line_.store(current_origin.site.line, std::memory_order_relaxed);
  }

  Origin last_writer() const { return {writer_op_, {CallSite::Here(), writer_file_, writer_line_}}; }

 private:
  void leave_tape() noexcept;

  ~Storage() override {
    if (value.load(std::memory_order_acquire) != nullptr) leave_tape();
    delist();
    allocation_.use = use();
    if (allocator_ != nullptr) allocator_->free(allocation_);
  }

  Allocator* allocator_ = nullptr;
  Allocation allocation_;
  bool pinned_ = false;
  // Atomic, because threads may write to separate views of one storage.
  std::atomic<memory::Use> use_{memory::Use::Tensor};
  std::atomic<bool> mirrors_model_{false};
  std::atomic<std::uint32_t> version_{0};
  std::atomic<int> writer_line_{0};
  std::atomic<const char*> writer_file_{nullptr};
  std::atomic<const char*> writer_op_{nullptr};
};

}  // namespace tare::detail
