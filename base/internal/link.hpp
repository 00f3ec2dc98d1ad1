#pragma once

#include <cstdint>

namespace tare::detail {

/// Why one object keeps another alive.
enum class Link : std::uint8_t {
  Storage,    ///< A tensor owns its data,
  GradFn,     ///< the node that made it,
  Base,       ///< the tensor that it is a view of,
  Grad,       ///< and its gradient.
  Saved,      ///< A node owns what it saved for backward,
  Packed,     ///< what it needs to get a packed tensor back,
  Input,      ///< the nodes that made its inputs,
  Leaf,       ///< and those of its inputs that are leaves and require a gradient.
  Captured,   ///< A hook's closure owns what it captured.
  Parameter,  ///< An optimizer owns its parameters,
  State,      ///< and the state that it keeps for them.
};

}  // namespace tare::detail
