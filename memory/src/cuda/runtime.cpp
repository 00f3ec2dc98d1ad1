// Streams and the rest are never destroyed: at exit the runtime may be gone before the last static tensor.
#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>

#include <tare/memory/cuda.hpp>

#include "base/internal/fail.hpp"
#include "base/internal/op_scope.hpp"
#include "memory/internal/cuda_runtime.hpp"
#include "memory/internal/devices.hpp"

namespace tare {
namespace detail {
namespace {

constinit std::atomic<std::uint64_t> devices_in_use{0};

void raise_fault_of(int device);

struct Census {
  int count = 0;
  cudaError_t status = cudaSuccess;
};

const Census& census() {
  static const Census found = [] {
    Census result;
    result.status = cudaGetDeviceCount(&result.count);
    if (result.status != cudaSuccess) cudaGetLastError();
    result.count = result.status == cudaSuccess ? std::min(result.count, Device::kMaxPerType) : 0;
    return result;
  }();
  return found;
}

class CudaMarker final : public Marker {
 public:
  explicit CudaMarker(int device) : device_(device) {
    const DeviceScope scope(device);
    check(cudaEventCreateWithFlags(&event_, cudaEventDefault), "cudaEventCreateWithFlags");
  }
  // CUDA keeps a destroyed event for as long as a stream still waits on it.
  ~CudaMarker() override { destroy_event(device_, event_); }

  void record(int stream) {
    const DeviceScope scope(device_);
    check(cudaEventRecord(event_, native_stream(device_, stream)), "cudaEventRecord");
  }

  bool reached() override { return has_happened(device_, event_); }

  void synchronize() override {
    const DeviceScope scope(device_);
    check(cudaEventSynchronize(event_), "cudaEventSynchronize");
    raise_fault_of(device_);
  }

  void hold_back(const Stream& stream) override {
    if (!stream.device().is_cuda()) return synchronize();
    const DeviceScope scope(stream.device().index());
    check(cudaStreamWaitEvent(native_stream(stream.device().index(), stream.id()), event_, 0), "cudaStreamWaitEvent");
  }

  double milliseconds_until(Marker& end) override {
    const DeviceScope scope(device_);
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, event_, static_cast<CudaMarker&>(end).event_), "cudaEventElapsedTime");
    return milliseconds;
  }

 private:
  int device_;
  cudaEvent_t event_ = nullptr;
};

class CudaGpu final : public Gpu {
 public:
  static CudaGpu& at(int device) {
    static auto* const all = [] {
      auto* gpus = new std::array<CudaGpu, Device::kMaxPerType>;
      for (int i = 0; i < Device::kMaxPerType; ++i) (*gpus)[i].device_ = i;
      return gpus;
    }();
    return (*all)[device];
  }

  std::unique_ptr<Driver> make_driver() override { return make_device_driver(device_); }
  std::unique_ptr<Driver> make_pinned_driver() override { return make_host_driver(); }

  std::unique_ptr<Marker> mark(int stream) override {
    auto marker = std::make_unique<CudaMarker>(device_);
    marker->record(stream);
    return marker;
  }

  memory::MemoryInfo memory_info() override {
    const DeviceScope scope(device_);
    memory::MemoryInfo info;
    check(cudaMemGetInfo(&info.free, &info.total), "cudaMemGetInfo");
    return info;
  }

  void synchronize(int stream) override {
    const DeviceScope scope(device_);
    check(cudaStreamSynchronize(stream_at(stream)), "cudaStreamSynchronize");
    raise_fault();
  }

  void synchronize_all() override {
    const DeviceScope scope(device_);
    check(cudaDeviceSynchronize(), "cudaDeviceSynchronize");
    raise_fault();
  }

  void transfer(void* to, const void* from, std::size_t bytes, int stream) override {
    const DeviceScope scope(device_);
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream_at(stream)), "cudaMemcpyAsync");
  }

  void send(Device peer, void* to, const void* from, std::size_t bytes, int stream) override {
    const DeviceScope scope(device_);
    // Without peer access, which many pairs of GPUs refuse, the copy goes through the host.
    if (!knows_peer_[peer.index()].exchange(true) && cudaDeviceEnablePeerAccess(peer.index(), 0) != cudaSuccess)
      cudaGetLastError();
    check(cudaMemcpyPeerAsync(to, peer.index(), from, device_, bytes, stream_at(stream)), "cudaMemcpyPeerAsync");
  }

  cudaStream_t stream_at(int id) {
    if (id == 0) return nullptr;
    return make_once(streams_[id], [](cudaStream_t* stream) {
      check(cudaStreamCreateWithFlags(stream, cudaStreamNonBlocking), "cudaStreamCreateWithFlags");
    });
  }

  // With unified addressing, which every 64-bit system has, mapped memory has one address for host and device.
  IndexFault* fault() {
    return make_once(fault_, [](IndexFault** fault) {
      void* memory = nullptr;
      check(cudaHostAlloc(&memory, sizeof(IndexFault), cudaHostAllocMapped), "cudaHostAlloc");
      *fault = new (memory) IndexFault;
    });
  }

  void raise_fault() {
    IndexFault* fault = fault_;
    if (fault == nullptr || std::atomic_ref(fault->ready).exchange(0) == 0) return;
    const IndexFault seen = *fault;
    std::atomic_ref(fault->claimed).store(0);
    const OriginScope scope(seen.origin);
    fail("{} (found on cuda:{} after the op returned, so discard what was computed from it)",
         describe_bad_index(seen.index, seen.limit), device_);
  }

 private:
  template <class T, class Make>
  T* make_once(std::atomic<T*>& slot, const Make& make) {
    if (T* existing = slot.load(std::memory_order_acquire)) return existing;
    const std::lock_guard lock(mutex_);
    const DeviceScope scope(device_);
    T* made = slot;
    if (made == nullptr) make(&made);
    return slot = made;
  }

  int device_ = 0;
  std::mutex mutex_;
  std::array<std::atomic<cudaStream_t>, kMaxStreams> streams_{};
  std::array<std::atomic<bool>, Device::kMaxPerType> knows_peer_{};
  std::atomic<IndexFault*> fault_{nullptr};
};

void raise_fault_of(int device) { CudaGpu::at(device).raise_fault(); }

}  // namespace

void check(cudaError_t status, const char* call) {
  if (status == cudaSuccess) return;
  cudaGetLastError();
  const char* remedy = status == cudaErrorNoKernelImageForDevice || status == cudaErrorUnsupportedPtxVersion
                           ? "build tare for this GPU, with TARE_CUDA_ARCHITECTURES"
                       : status == cudaErrorMemoryAllocation
                           ? "call tare::memory::empty_cache(), or end other processes on the GPU"
                           : "if an earlier kernel is the cause, CUDA_LAUNCH_BLOCKING=1 will name it";
  fail("{} failed: {}; {}", call, cudaGetErrorString(status), remedy);
}

bool has_happened(int device, cudaEvent_t event) {
  const DeviceScope scope(device);
  const cudaError_t status = cudaEventQuery(event);
  if (status == cudaErrorNotReady) {
    cudaGetLastError();
    return false;
  }
  check(status, "cudaEventQuery");
  return true;
}

void destroy_event(int device, cudaEvent_t event) noexcept {
  try {
    const DeviceScope scope(device);
    check(cudaEventDestroy(event), "cudaEventDestroy");
  } catch (const std::exception&) {  // The program is ending, or the context is lost and the event with it.
  }
}

DeviceScope::DeviceScope(int device) : device_(device) {
  // A new thread says that it is on device 0, but has no context until it is set. cuBLAS and cuDNN need one.
  thread_local bool has_context = false;
  check(cudaGetDevice(&previous_), "cudaGetDevice");
  if (previous_ == device_ && has_context) return;
  check(cudaSetDevice(device_), "cudaSetDevice");
  has_context = true;
  devices_in_use |= std::uint64_t{1} << device_;
}

// Setting a device makes a context on it, of hundreds of MiB. So one that tare has not used is not set again.
DeviceScope::~DeviceScope() {
  if (previous_ != device_ && previous_ < Device::kMaxPerType && (devices_in_use >> previous_ & 1) != 0)
    cudaSetDevice(previous_);
}

int device_in_use() { return devices_in_use == 0 ? 0 : std::countr_zero(devices_in_use.load()); }

cudaStream_t native_stream(int device, int stream) { return CudaGpu::at(device).stream_at(stream); }
IndexFault* index_fault_of(int device) { return CudaGpu::at(device).fault(); }

Gpu& gpu_of(Device device) {
  const auto [count, status] = census();
  if (count == 0) {
    // CUDA says "insufficient" when there is no driver at all, too.
    fail("{} is not available, because {}; use sim instead", device,
         status == cudaErrorInsufficientDriver ? "the NVIDIA driver is missing, or older than this build's CUDA"
         : status == cudaSuccess               ? "there is no GPU"
                                               : fmt::format("CUDA says: {}", cudaGetErrorString(status)));
  }
  if (device.index() >= count) fail("there is no {}; this machine has cuda:0 to cuda:{}", device, count - 1);
  return CudaGpu::at(device.index());
}

}  // namespace detail

int cuda::device_count() { return detail::is_real_gpu(kCUDA) ? detail::census().count : 1; }

}  // namespace tare
