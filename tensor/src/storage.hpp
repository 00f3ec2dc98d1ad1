#pragma once

#include <atomic>
#include <cstdint>

#include <tare/tensor/ref.hpp>

#include "memory/src/current_streams.hpp"
#include "memory/src/devices.hpp"
#include "memory/src/op_scope.hpp"

namespace tare::detail {

/// One block of a device's memory, shared by a tensor and its views.
class Storage final : public Counted {
 public:
  Storage(std::size_t bytes, Device device) : Storage(bytes, allocator_of(device), current_streams[device]) {}
  Storage(std::size_t bytes, Allocator& allocator, int stream, bool pinned = false)
      : allocator_(&allocator), allocation_(allocator.allocate(bytes, stream)), pinned_(pinned) {}

  /// Memory that the user owns.
  Storage(void* data, std::size_t bytes) : allocation_{data, bytes} {}

  const Allocation& allocation() const { return allocation_; }
  bool is_pinned() const { return pinned_; }
  bool is_borrowed() const { return allocator_ == nullptr; }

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
  ~Storage() override {
    if (allocator_ != nullptr) allocator_->free(allocation_);
  }

  Allocator* allocator_ = nullptr;
  Allocation allocation_;
  bool pinned_ = false;
  // Atomic, because threads may write to separate views of one storage.
  std::atomic<std::uint32_t> version_{0};
  std::atomic<int> writer_line_{0};
  std::atomic<const char*> writer_file_{nullptr};
  std::atomic<const char*> writer_op_{nullptr};
};

}  // namespace tare::detail
