#pragma once

#include <cstddef>
#include <cstdint>

namespace tare::memory {

/// What a block of memory is for. Where several apply, the later one counts.
enum class Use : std::uint8_t {
  Tensor,      ///< None of the others.
  Activation,  ///< Saved for backward.
  OptimizerState,
  Gradient,
  Parameter,  ///< Of a module, its buffers too, or any leaf that requires a gradient.
  Workspace,  ///< Of cuBLAS, cuDNN or CUB, during one call.
};
inline constexpr std::size_t kUses = 6;

/// "activations".
const char* to_string(Use use);

}  // namespace tare::memory
