// The GPU's kernels, run on the host. Convolution is the CPU's; the rest is the code that a GPU runs, with plain loops
// where cuBLAS, CUB and cuDNN's batch norm would be.
#pragma once

#include <functional>

#include <tare/memory/device.hpp>

#include "memory/internal/gpu.hpp"

namespace emulation {

/// Makes the device compute with them.
void install(tare::Device device);

/// Set by the mock runtime, which queues the work of a cuda device. On any other device it runs at once.
inline void (*queue_kernel)(tare::Device, std::function<void()>) = nullptr;
inline tare::detail::IndexFault* (*fault_of)(int device) = nullptr;

}  // namespace emulation
