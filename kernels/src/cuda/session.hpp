#pragma once

#include <array>
#include <mutex>

#include <tare/kernels/dtype.hpp>
#include <tare/memory/memory.hpp>

#include "kernels/internal/dispatch.hpp"
#include "memory/internal/cuda_runtime.hpp"
#include "memory/internal/devices.hpp"

namespace tare::detail {

/// Sole use of a device's cuBLAS or cuDNN handle, bound to the current stream. The handles are made on first use and
/// never destroyed, because at exit the runtime may go first.
template <class Library>
class Session {
 public:
  explicit Session(Device device) : scope_(device.index()), slot_(slot_of(device)), lock_(slot_.mutex) {
    // A new handle takes some memory of its own, which the cache may be sitting on.
    if (slot_.handle == nullptr && !Library::try_create(&slot_.handle)) {
      slot_.handle = nullptr;
      cudaGetLastError();
      memory::empty_cache(device);
      typename Library::Handle second_try = nullptr;
      Library::create(&second_try);
      slot_.handle = second_try;
    }
    Library::bind(slot_.handle, native_stream(device.index(), current_stream_id(device)));
  }

  typename Library::Handle handle() const { return slot_.handle; }

 private:
  struct Slot {
    std::mutex mutex;
    typename Library::Handle handle = nullptr;
  };

  static Slot& slot_of(Device device) {
    static auto* const slots = new std::array<Slot, Device::kMaxPerType>;
    return (*slots)[device.index()];
  }

  DeviceScope scope_;
  Slot& slot_;
  std::lock_guard<std::mutex> lock_;
};

/// alpha or beta. Both libraries read them as double for float64 tensors, and as float otherwise.
class Factor {
 public:
  explicit Factor(double value) : wide_(value), narrow_(static_cast<float>(value)) {}
  const void* as(Dtype dtype) const { return by_precision<const void*>(dtype, &narrow_, &wide_, &narrow_, &narrow_); }

 private:
  double wide_;
  float narrow_;
};

}  // namespace tare::detail
