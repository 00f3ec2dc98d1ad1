#include <torch/cuda.h>

namespace torch::cuda::CUDACachingAllocator {

DeviceStats getDeviceStats(int index) {
  using tare::memory::PoolStats;
  const tare::memory::Stats all = tare::memory::stats({kCUDA, index});
  const auto count = [](std::size_t number) { return static_cast<std::int64_t>(number); };
  const auto convert = [&](const tare::memory::Stat& stat) {
    return Stat{count(stat.current), count(stat.peak), count(stat.added), count(stat.removed)};
  };
  const auto pools = [&](tare::memory::Stat PoolStats::*figure) {
    return StatArray{convert(all.*figure), convert(all.small_pool.*figure), convert(all.large_pool.*figure)};
  };
  return {pools(&PoolStats::allocations),
          pools(&PoolStats::segments),
          pools(&PoolStats::active_blocks),
          pools(&PoolStats::inactive_split_blocks),
          pools(&PoolStats::allocated),
          pools(&PoolStats::reserved),
          pools(&PoolStats::active),
          pools(&PoolStats::inactive_split),
          pools(&PoolStats::requested),
          count(all.alloc_retries),
          count(all.ooms),
          count(all.device_allocs),
          count(all.device_frees)};
}

}  // namespace torch::cuda::CUDACachingAllocator
