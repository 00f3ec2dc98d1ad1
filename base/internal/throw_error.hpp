#pragma once

#include <string>

namespace tare::detail {

/// Throws an Error that starts with the running op and the user's line.
[[noreturn]] void throw_error(const std::string& message);

}  // namespace tare::detail
