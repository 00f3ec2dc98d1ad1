#pragma once

#include <tare/memory/device.hpp>

namespace tare::cuda {

/// Whether tensors can be put on `kCUDA`. False in a build without CUDA, or on a machine without a driver.
bool is_available();
int device_count();

/// Lets float32 products and convolutions round their inputs to TF32's 10 bits, which is faster. It starts off.
void set_allow_tf32(bool allowed);
bool allow_tf32();

/// Whether convolutions and attention prefer the algorithms whose results repeat bit for bit, even if those are slower
/// or want more memory. It starts on.
void set_deterministic(bool repeats);
bool is_deterministic();

}  // namespace tare::cuda
