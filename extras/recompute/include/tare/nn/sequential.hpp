// nn::Sequential, and the way to checkpoint one.
#pragma once

#include <tare/nn/containers.hpp>

namespace tare {

/// Runs the layers in even segments, each but the last as a checkpoint.
Tensor checkpoint_sequential(const nn::Sequential& layers, std::int64_t segments, const Tensor& x, CallSite site = {});

}  // namespace tare
