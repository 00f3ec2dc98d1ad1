#pragma once

#include <string>
#include <type_traits>

#include <fmt/format.h>

#include <tare/base/error.hpp>

#include "base/internal/throw_error.hpp"

namespace tare::detail {

/// Numbers and text stay as they are, though they convert to a Shape and a Device.
template <class T>
decltype(auto) printable(const T& value) {
  if constexpr (requires { to_string(value); } && !std::is_arithmetic_v<T> && !std::is_convertible_v<T, std::string>) {
    return to_string(value);
  } else {
    return (value);
  }
}

/// throw_error with a format, whose arguments may be anything that has a to_string: shapes, dtypes, devices.
template <class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(
    fmt::format_string<decltype(printable(std::declval<const Args&>()))...> format, const Args&... args) {
  throw_error(fmt::format(format, printable(args)...));
}

}  // namespace tare::detail
