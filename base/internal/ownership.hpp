// The terms in which objects describe themselves to an explanation.
#pragma once

#include <cstdint>
#include <string>

#include <tare/base/call_site.hpp>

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

/// What explanations call a tensor.
struct Label {
  enum class Role : std::uint8_t { None, Parameter, Buffer };

  std::string name;
  Role role = Role::None;   ///< What it is to its module, if it has one.
  Origin model{};           ///< What made the first tensor of the outermost module.
  bool is_in_eval = false;  ///< Whether its module is.
};

}  // namespace tare::detail
