#pragma once

#include <array>
#include <unordered_map>

#include <tare/nn/optimizers.hpp>

#include "nn/internal/optimizer_roots.hpp"

namespace tare::detail {

/// All that the copies of an optimizer share.
struct OptimizerState {
  struct Slot {
    std::int64_t steps = 0;
    std::array<Tensor, 3> buffers;
  };

  const char* name = nullptr;
  std::unique_ptr<optim::OptimizerOptions> defaults;
  optim::ParamGroups groups{};
  std::unordered_map<const TensorImpl*, Slot> slots{};
  OptimizerRoots roots;
};

}  // namespace tare::detail
