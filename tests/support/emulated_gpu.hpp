// The GPU's kernels, run on the host. Convolution is the CPU's; the rest is the code that a GPU runs, with plain loops
// where cuBLAS, CUB and cuDNN's batch norm and attention would be.
#pragma once

#include <tare/memory/device.hpp>

namespace emulation {

/// Makes the device compute with them.
void install(tare::Device device);

/// How many forwards and backwards of attention have run as one kernel.
inline int fused_attentions = 0;

}  // namespace emulation
