// The safetensors format, which Python reads with safetensors.torch.load_file. docs/files.md has its limits.
#pragma once

#include <map>
#include <string>

#include <tare/nn/module.hpp>

namespace tare::safetensors {

using Metadata = std::map<std::string, std::string>;

struct Contents {
  nn::NamedTensors tensors;  ///< In the order of the file's header, which is the order that save_file was given.
  Metadata metadata;
};

/// Replaces the file wholly or not at all. The tensors may have any device but meta and any strides, and no memory is
/// taken on their device. Those that share memory are each written whole.
void save_file(const nn::NamedTensors& tensors, const std::string& path, const Metadata& metadata = {},
               CallSite site = {});

/// Loads onto the cpu. float16 and bfloat16 give float32, and every integer type but uint8 gives int64.
Contents load_file(const std::string& path, CallSite site = {});

}  // namespace tare::safetensors
