#include "memory/internal/pinned.hpp"

#include <algorithm>
#include <atomic>

#include <tare/memory/cuda.hpp>

#include "memory/internal/caching_allocator.hpp"
#include "memory/internal/gpu.hpp"
#include "memory/internal/simulated_driver.hpp"

namespace tare::detail {
namespace {

constinit std::atomic<bool> started{false};
constinit std::mutex streams_mutex;

std::vector<Stream>& numbered_streams() {
  static auto* const streams = new std::vector<Stream>;
  return *streams;
}

}  // namespace

CachingAllocator& pinned_allocator() {
  static auto* const allocator = new CachingAllocator(
      kCPU, cuda::is_available()
                ? gpu_of(kCUDA).make_pinned_driver()
                : std::make_unique<SimulatedDriver>(Allocator::kMaxBytes, SimulatedDriver::Backing::HostMemory));
  started = true;
  return *allocator;
}

void empty_pinned_cache() {
  if (started) pinned_allocator().empty_cache();
}

std::optional<int> PinnedStreams::number_of(const Stream& stream) {
  const std::lock_guard lock(streams_mutex);
  std::vector<Stream>& streams = numbered_streams();
  const auto number = static_cast<int>(std::find(streams.begin(), streams.end(), stream) - streams.begin()) + 1;
  if (number == kMaxStreams) return std::nullopt;
  if (number > std::ssize(streams)) streams.push_back(stream);
  return number;
}

Stream PinnedStreams::stream_at(int number) {
  const std::lock_guard lock(streams_mutex);
  return numbered_streams()[number - 1];
}

}  // namespace tare::detail
