#pragma once

#include <algorithm>
#include <array>
#include <list>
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
  explicit Session(Device device)
      : scope_(device.index()),
        stream_(native_stream(device.index(), current_stream_id(device))),
        slot_(slot_of(device)),
        lock_(slot_.mutex) {
    // A new handle takes some memory of its own, which the cache may be sitting on.
    if (slot_.handle == nullptr && !Library::try_create(&slot_.handle)) {
      slot_.handle = nullptr;
      cudaGetLastError();
      memory::empty_cache(device);
      typename Library::Handle second_try = nullptr;
      Library::create(&second_try);
      slot_.handle = second_try;
    }
    Library::bind(slot_.handle, stream_);
  }

  typename Library::Handle handle() const { return slot_.handle; }
  cudaStream_t stream() const { return stream_; }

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
  cudaStream_t stream_;
  Slot& slot_;
  std::lock_guard<std::mutex> lock_;
};

/// The device's plan that `serves` the job, made if there is none. The session guards the list of the recent ones.
template <class Plan, class Library, class Job>
Plan& plan_for(const Session<Library>& session, Device device, const Job& job) {
  constexpr std::size_t kMostPlans = 512;
  static auto* const by_device = new std::array<std::list<Plan>, Device::kMaxPerType>;
  std::list<Plan>& plans = (*by_device)[device.index()];
  const auto found = std::find_if(plans.begin(), plans.end(), [&](const Plan& plan) { return plan.serves(job); });
  if (found != plans.end()) {
    plans.splice(plans.begin(), plans, found);
  } else {
    plans.emplace_front(session.handle(), job);
    if (plans.size() > kMostPlans) plans.pop_back();
  }
  return plans.front();
}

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
