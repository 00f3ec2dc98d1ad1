#pragma once

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <optional>
#include <sstream>
#include <string>
#include <string_view>
#include <typeinfo>

namespace tare::detail {

/// libc++ lacks it before version 20, and on macOS before version 26.
#ifdef _LIBCPP_VERSION
inline constexpr bool kHasFloatFromChars = false;
#else
inline constexpr bool kHasFloatFromChars = true;
#endif

/// The number that the whole of `text` spells, if it does.
template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  Number value{};
  if constexpr (kHasFloatFromChars || std::is_integral_v<Number>) {
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  } else {
    std::istringstream stream{std::string(text)};
    stream.imbue(std::locale::classic());
    stream >> std::noskipws >> value;
    // A denormal is read well, but is reported as out of range.
    if (!stream.eof() || (stream.fail() && std::fpclassify(value) != FP_SUBNORMAL)) return std::nullopt;
  }
  return value;
}

/// The name of a class, without its namespaces and template arguments.
std::string short_name_of(const std::type_info& type);

inline std::string lower_case_without_spaces(std::string text) {
  std::erase_if(text, [](unsigned char letter) { return std::isspace(letter) != 0; });
  std::transform(text.begin(), text.end(), text.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return text;
}

}  // namespace tare::detail
