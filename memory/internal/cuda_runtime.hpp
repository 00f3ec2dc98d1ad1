// The CUDA runtime, for the code that is built only with CUDA.
#pragma once

#include <cuda_runtime_api.h>

#include "memory/internal/gpu.hpp"

namespace tare::detail {

/// Throws an Error unless `status` is success. It clears CUDA's last error, so that no later call trips over it.
void check(cudaError_t status, const char* call);

// A call about an event needs the event's device to be the current one, or it may make a context on another.
/// Whether the work before the event is done. A no leaves no error behind.
bool has_happened(int device, cudaEvent_t event);
void destroy_event(int device, cudaEvent_t event) noexcept;

/// Makes a device this thread's current one, until the end of the scope.
class DeviceScope {
 public:
  explicit DeviceScope(int device);
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope();

 private:
  int device_;
  int previous_ = 0;
};

/// A device that has a context already, if any has.
int device_in_use();

/// Stream 0 is CUDA's default stream. The others are made on first use, and do not wait for it.
cudaStream_t native_stream(int device, int stream);

/// The device's one IndexFault, at an address that both the host and its kernels can use.
IndexFault* index_fault_of(int device);

/// Drivers for the caching allocator: over cudaMalloc, and over cudaHostAlloc.
std::unique_ptr<Driver> make_device_driver(int device);
std::unique_ptr<Driver> make_host_driver();

}  // namespace tare::detail
