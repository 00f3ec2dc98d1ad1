#pragma once

#include <array>

#include "memory/src/driver.hpp"
#include "memory/src/system.hpp"

namespace tare::detail {

/// A GPU with a set capacity and no overhead of its own. Its streams make progress only when synchronized, so
/// that a run's figures never depend on timing.
class SimulatedDriver final : public Driver {
 public:
  /// Without backing, segments are counted but take no host memory, and their addresses are null.
  enum class Backing { HostMemory, None };

  SimulatedDriver(std::size_t capacity, Backing backing) : capacity_(capacity), backing_(backing) {}

  std::size_t capacity() const override { return capacity_; }
  void set_capacity(std::size_t bytes) override { capacity_ = bytes; }

  std::optional<void*> reserve(std::size_t bytes) override {
    host_refused_ = false;
    if (bytes > capacity_ || held_ > capacity_ - bytes) return std::nullopt;
    void* segment = nullptr;
    if (backing_ == Backing::HostMemory) {
      segment = map_pages(bytes);
      host_refused_ = segment == nullptr;
      if (host_refused_) return std::nullopt;
    }
    held_ += bytes;
    return segment;
  }

  void release(void* segment, std::size_t bytes) noexcept override {
    if (segment != nullptr) unmap_pages(segment, bytes);
    held_ -= bytes;
  }

  bool host_refused() const override { return host_refused_; }

  Event record(int stream) noexcept override { return synchronizations_[stream]; }
  bool finished(int stream, Event event) override { return event < synchronizations_[stream]; }
  void synchronize(int stream) override { ++synchronizations_[stream]; }

 private:
  std::size_t capacity_;
  Backing backing_;
  std::size_t held_ = 0;
  bool host_refused_ = false;
  std::array<Event, kMaxStreams> synchronizations_{};
};

}  // namespace tare::detail
