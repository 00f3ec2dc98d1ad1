// All that the two libraries spell differently.
#pragma once

#include <algorithm>

#include "cases.hpp"

#ifdef USE_LIBTORCH
#include <c10/core/CPUAllocator.h>
#endif

namespace peer {

#ifdef USE_LIBTORCH

using Refusal = std::exception;

class CountingAllocator final : public c10::Allocator {
 public:
  static inline std::int64_t live = 0;
  static inline std::int64_t peak = 0;

  c10::DataPtr allocate(std::size_t bytes) override {
    auto* block = new Block{c10::GetDefaultCPUAllocator()->allocate(bytes), static_cast<std::int64_t>(bytes)};
    live += block->bytes;
    peak = std::max(peak, live);
    return {block->data.get(), block, &release, c10::kCPU};
  }
  void copy_data(void* to, const void* from, std::size_t bytes) const override { default_copy_data(to, from, bytes); }

 private:
  struct Block {
    c10::DataPtr data;
    std::int64_t bytes;
  };

  static void release(void* block) {
    live -= static_cast<Block*>(block)->bytes;
    delete static_cast<Block*>(block);
  }
};

inline void start_counting() {
  c10::SetCPUAllocator(new CountingAllocator, /*priority=*/1);
  at::globalContext().setUserEnabledMkldnn(false);  // It needs an allocator of another kind.
}

inline std::int64_t live_bytes(lib::Device /*device*/) { return CountingAllocator::live; }
inline std::int64_t peak_bytes(lib::Device /*device*/) { return CountingAllocator::peak; }
inline void reset_peak(lib::Device /*device*/) { CountingAllocator::peak = CountingAllocator::live; }

#else

using Refusal = tare::Error;

inline void start_counting() {}

inline std::int64_t live_bytes(lib::Device device) {
  return static_cast<std::int64_t>(tare::memory::stats(device).requested.current);
}

inline std::int64_t peak_bytes(lib::Device device) {
  return static_cast<std::int64_t>(tare::memory::stats(device).requested.peak);
}

inline void reset_peak(lib::Device device) { tare::memory::reset_peak(device); }

#endif

}  // namespace peer
