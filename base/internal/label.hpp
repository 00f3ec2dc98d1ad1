#pragma once

#include <cstdint>
#include <string>

#include <tare/base/call_site.hpp>

namespace tare::detail {

/// What explanations call a tensor.
struct Label {
  enum class Role : std::uint8_t { None, Parameter, Buffer };

  std::string name;
  Role role = Role::None;  ///< What it is to its module, if it has one.
  Origin model{};          ///< What made the first tensor of the outermost module.
};

}  // namespace tare::detail
