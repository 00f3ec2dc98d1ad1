// Stands in for the CUDA runtime, so that the code around the kernels can be tested with no GPU. It is as unforgiving
// as the runtime is allowed to be: no queued work runs until something waits for it, the host crashes if it touches
// device memory, and a launch fails on an error that an earlier call left behind.
#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include <sys/mman.h>

#include "memory/internal/cuda_runtime.hpp"
#include "tests/support/emulated_gpu.hpp"

struct CUstream_st {
  std::deque<std::function<void()>> queue;
  std::size_t finished = 0;
};

struct CUevent_st {
  CUstream_st* stream = nullptr;
  std::size_t position = 0;
};

namespace {

constexpr int kDevices = 2;
constexpr std::size_t kTotal = std::size_t{1} << 30;
constexpr std::size_t kContext = std::size_t{100} << 20;

struct Segment {
  std::size_t bytes;
  int device;  ///< -1 for pinned memory.
};

struct Machine {
  std::recursive_mutex mutex;
  std::map<const char*, Segment> segments;
  std::deque<CUstream_st> streams{kDevices};  ///< The first are the default streams.
  int running = 0;
};

Machine& machine() {
  static auto* const one = new Machine;
  return *one;
}

thread_local int current_device = 0;
thread_local cudaError_t last_error = cudaSuccess;

CUstream_st& resolve(cudaStream_t stream) { return stream != nullptr ? *stream : machine().streams[current_device]; }
std::size_t end_of(const CUstream_st& stream) { return stream.finished + stream.queue.size(); }

void protect_device_memory(int protection) {
  for (const auto& [start, segment] : machine().segments) {
    if (segment.device >= 0) mprotect(const_cast<char*>(start), segment.bytes, protection);
  }
}

cudaError_t run_until(CUstream_st& stream, std::size_t position) {
  const std::lock_guard lock(machine().mutex);
  if (stream.finished >= position) return cudaSuccess;
  if (machine().running++ == 0) protect_device_memory(PROT_READ | PROT_WRITE);
  for (; stream.finished < position; ++stream.finished, stream.queue.pop_front()) stream.queue.front()();
  if (--machine().running == 0) protect_device_memory(PROT_NONE);
  return cudaSuccess;
}

cudaError_t enqueue(cudaStream_t stream, std::function<void()> work) {
  const std::lock_guard lock(machine().mutex);
  resolve(stream).queue.push_back(std::move(work));
  return cudaSuccess;
}

std::size_t free_bytes() {
  std::size_t left = kTotal - kContext;
  for (const auto& [start, segment] : machine().segments) left -= segment.device == current_device ? segment.bytes : 0;
  return left;
}

cudaError_t allocate(void** pointer, std::size_t bytes, int device) {
  const std::lock_guard lock(machine().mutex);
  if (device >= 0 && bytes > free_bytes()) return last_error = cudaErrorMemoryAllocation;
  *pointer = mmap(nullptr, bytes, device >= 0 ? PROT_NONE : PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  machine().segments[static_cast<char*>(*pointer)] = {bytes, device};
  return cudaSuccess;
}

const bool kInstalled = [] {
  emulation::fault_of = tare::detail::index_fault_of;
  emulation::queue_kernel = [](tare::Device device, std::function<void()> kernel) {
    const tare::detail::DeviceScope scope(device.index());
    tare::detail::check(cudaGetLastError(), "a kernel's launch");
    enqueue(tare::detail::native_stream(device.index(), tare::current_stream(device).id()), std::move(kernel));
  };
  for (int index = 0; index < kDevices; ++index) emulation::install({tare::kCUDA, index});
  return true;
}();

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }
cudaError_t cudaGetDeviceCount(int* count) { return *count = kDevices, cudaSuccess; }
cudaError_t cudaGetDevice(int* device) { return *device = current_device, cudaSuccess; }
cudaError_t cudaSetDevice(int device) { return current_device = device, cudaSuccess; }
cudaError_t cudaMalloc(void** pointer, std::size_t bytes) { return allocate(pointer, bytes, current_device); }
cudaError_t cudaHostAlloc(void** pointer, std::size_t bytes, unsigned /*flags*/) {
  return allocate(pointer, bytes, -1);
}
cudaError_t cudaFreeHost(void* pointer) { return cudaFree(pointer); }

cudaError_t cudaFree(void* pointer) {
  const std::lock_guard lock(machine().mutex);
  cudaDeviceSynchronize();
  munmap(pointer, machine().segments.extract(static_cast<char*>(pointer)).mapped().bytes);
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  const std::lock_guard lock(machine().mutex);
  return *free = free_bytes(), *total = kTotal, cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind /*kind*/,
                            cudaStream_t stream) {
  return enqueue(stream, [=] { std::memcpy(to, from, bytes); });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  const std::lock_guard lock(machine().mutex);
  return *stream = &machine().streams.emplace_back(), cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  const std::lock_guard lock(machine().mutex);
  return run_until(resolve(stream), end_of(resolve(stream)));
}

cudaError_t cudaDeviceSynchronize() {
  const std::lock_guard lock(machine().mutex);
  for (CUstream_st& stream : machine().streams) run_until(stream, end_of(stream));
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  return *event = new CUevent_st, cudaSuccess;
}
cudaError_t cudaEventDestroy(cudaEvent_t event) { return delete event, cudaSuccess; }
cudaError_t cudaEventSynchronize(cudaEvent_t event) { return run_until(*event->stream, event->position); }

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  const std::lock_guard lock(machine().mutex);
  return *event = {&resolve(stream), end_of(resolve(stream))}, cudaSuccess;
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  const std::lock_guard lock(machine().mutex);
  return event->stream->finished >= event->position ? cudaSuccess : last_error = cudaErrorNotReady;
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  *milliseconds = static_cast<float>(end->position - start->position);
  return cudaEventQuery(start) == cudaSuccess ? cudaEventQuery(end) : cudaErrorNotReady;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  return enqueue(stream, [point = *event] { run_until(*point.stream, point.position); });
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
