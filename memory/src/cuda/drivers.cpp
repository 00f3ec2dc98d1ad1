#include <map>

#include <fmt/format.h>

#include "memory/internal/allocator.hpp"
#include "memory/internal/cuda_runtime.hpp"
#include "memory/internal/devices.hpp"
#include "memory/src/cuda/virtual_memory.hpp"

namespace tare::detail {
namespace {

class CudaDriver : public Driver {
 public:
  using Driver::Driver;

  Event record(int stream) noexcept final {
    cudaEvent_t event = nullptr;
    try {
      const auto [device, id] = locate(stream);
      const DeviceScope scope(device);
      check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "cudaEventCreateWithFlags");
      check(cudaEventRecord(event, native_stream(device, id)), "cudaEventRecord");
    } catch (const std::exception&) {
      // With no event to wait for later, wait now. If that fails too, the program is ending or the context is lost.
      event = nullptr;
      synchronize_if_possible(stream);
    }
    return reinterpret_cast<Event>(event);
  }

  bool finished(int stream, Event recorded) final {
    auto* event = reinterpret_cast<cudaEvent_t>(recorded);  // NOLINT(performance-no-int-to-ptr)
    if (event == nullptr) return true;
    const int device = locate(stream).first;
    if (!has_happened(device, event)) return false;
    destroy_event(device, event);
    return true;
  }

  void synchronize(int stream) final {
    const auto [device, id] = locate(stream);
    const DeviceScope scope(device);
    check(cudaStreamSynchronize(native_stream(device, id)), "cudaStreamSynchronize");
  }

 protected:
  /// The device and the stream that the allocator's number stands for.
  virtual std::pair<int, int> locate(int stream) const = 0;

  bool synchronize_if_possible(int stream) noexcept {
    try {
      synchronize(stream);
      return true;
    } catch (const std::exception&) {
      return false;
    }
  }

  /// A refusal is left behind as CUDA's last error, which the next kernel launch would take for its own.
  static std::optional<void*> unless_refused(cudaError_t status, void* segment, const char* call) {
    if (status != cudaErrorMemoryAllocation) check(status, call);
    if (status == cudaSuccess) return segment;
    cudaGetLastError();
    return std::nullopt;
  }
};

class DeviceDriver final : public CudaDriver {
 public:
  explicit DeviceDriver(int device) : CudaDriver(gpu_of({kCUDA, device}).memory_info().total), device_(device) {}

  bool has_ranges() const override { return has_virtual_memory(device_); }

  std::optional<void*> open_range(std::size_t bytes, std::size_t page) override {
    const VirtualRange range = VirtualRange::reserve(device_, bytes, page);
    return ranges_.emplace(range.start, range).first->first;
  }

  void close_range(void* range, std::size_t /*bytes*/) override { ranges_.extract(range).mapped().release(); }

 private:
  bool commit(void* range, std::size_t offset, std::size_t bytes) override {
    return ranges_.at(range).map(offset, bytes);
  }

  void discard(void* range, std::size_t offset, std::size_t bytes) override { ranges_.at(range).unmap(offset, bytes); }

  std::optional<void*> obtain(std::size_t bytes) override {
    const DeviceScope scope(device_);
    void* segment = nullptr;
    const cudaError_t status = cudaMalloc(&segment, bytes);
    return unless_refused(status, segment, "cudaMalloc");
  }

  // cudaFree waits for the kernels that may still be using the segment.
  void give_back(void* segment, std::size_t /*bytes*/) override {
    const DeviceScope scope(device_);
    check(cudaFree(segment), "cudaFree");
  }

  std::string describe_shortage() const override {
    const memory::MemoryInfo info = gpu_of({kCUDA, device_}).memory_info();
    return fmt::format("the GPU has {} free of {}, and {} belongs to the CUDA context and other processes",
                       memory::format_bytes(info.free), memory::format_bytes(info.total),
                       memory::format_bytes(info.total - std::min(info.total, info.free + held())));
  }

  std::pair<int, int> locate(int stream) const override { return {device_, stream}; }

  int device_;
  std::map<void*, VirtualRange> ranges_;
};

class PinnedDriver final : public CudaDriver {
 public:
  PinnedDriver() : CudaDriver(Allocator::kMaxBytes) {}

 private:
  std::optional<void*> obtain(std::size_t bytes) override {
    const DeviceScope scope(device_in_use());
    void* segment = nullptr;
    const cudaError_t status = cudaHostAlloc(&segment, bytes, cudaHostAllocPortable);
    return unless_refused(status, segment, "cudaHostAlloc");
  }

  void give_back(void* segment, std::size_t /*bytes*/) override {
    const DeviceScope scope(device_in_use());
    check(cudaFreeHost(segment), "cudaFreeHost");
  }

  std::string describe_shortage() const override { return "the host can pin no more memory"; }

  std::pair<int, int> locate(int number) const override {
    const Stream stream = PinnedStreams::stream_at(number);
    return {stream.device().index(), stream.id()};
  }
};

}  // namespace

std::unique_ptr<Driver> make_device_driver(int device) { return std::make_unique<DeviceDriver>(device); }
std::unique_ptr<Driver> make_host_driver() { return std::make_unique<PinnedDriver>(); }

}  // namespace tare::detail
