// Each device's allocator. They are made on first use and never destroyed, so they outlive static tensors.
#pragma once

#include "memory/internal/allocator.hpp"

namespace tare::detail {

class CachingAllocator;

/// Whether its driver, and so its streams, are simulated.
inline bool is_simulated(Device device) { return device.is_sim() || device.is_meta(); }

/// Throws an Error if the device is not available.
Allocator& allocator_of(Device device);
/// As allocator_of, and throws for the cpu too.
CachingAllocator& caching_allocator_of(Device device);
/// Kernels' working space: host memory that counts on no device.
Allocator& scratch_allocator();

/// Those whose allocator exists.
std::vector<Device> started_devices();
void empty_all_caches();

}  // namespace tare::detail
