#pragma once

#include <tare/nn/save.hpp>

namespace tare::detail {

/// The tensors that save() writes.
nn::NamedTensors checkpoint_of(const nn::Module& model, const std::vector<Resumable>& run);

}  // namespace tare::detail
