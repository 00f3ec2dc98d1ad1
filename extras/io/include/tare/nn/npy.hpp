// NumPy's .npy format. docs/files.md has its limits.
#pragma once

#include <string>

#include <tare/autograd/tensor.hpp>

namespace tare::data {

/// Reads onto the cpu, contiguous. float16 gives float32, and every integer type but uint8 gives int64.
Tensor read_npy(const std::string& path, CallSite site = {});

/// Replaces the file wholly or not at all. The tensor may have any device but meta, and any strides.
void write_npy(const std::string& path, const Tensor& tensor, CallSite site = {});

}  // namespace tare::data
