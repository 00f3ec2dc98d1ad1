#pragma once

#include <array>

#include <tare/memory/bytes.hpp>

#include "memory/internal/allocator.hpp"
#include "memory/src/spare_pages.hpp"

namespace tare::detail {

/// The cpu device. It keeps a few freed blocks, since fresh pages cost more than the arithmetic done on them, but a
/// large block goes back to the system at once.
class HostAllocator final : public Allocator {
 public:
  static constexpr std::size_t kLargestCached = 32_MiB;
  static constexpr std::size_t kCacheLimit = 64_MiB;

  explicit HostAllocator(const Listeners& listeners = kNoListeners) : Allocator(kCPU, listeners) {}
  ~HostAllocator() override { empty_cache(); }

  Allocation try_allocate(std::size_t bytes, int stream) override;
  void free(const Allocation& allocation) noexcept override;
  void empty_cache() override;
  std::size_t capacity() const override;
  void set_capacity(std::size_t bytes) override;
  MemoryEvent describe(const Allocation& allocation) const override;
  Shortage shortage(std::size_t bytes) const override;

 private:
  /// Written into a block while it is cached.
  struct Cached {
    Cached* next;
    std::size_t size;
  };

  std::size_t cached_bytes() const { return ledger_.reserved.current - ledger_.allocated.current; }
  void* obtain(std::size_t size);
  void release(void* data, std::size_t size) noexcept;
  void shrink_cache(std::size_t limit) noexcept;

  std::size_t capacity_ = kMaxBytes;
  std::array<Cached*, 128> cache_{};  ///< A stack for each size class.
  SparePages spare_pages_;
};

}  // namespace tare::detail
