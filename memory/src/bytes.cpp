#include <array>
#include <cmath>
#include <string_view>

#include <tare/memory/bytes.hpp>

#include "base/internal/fail.hpp"
#include "base/internal/text.hpp"

namespace tare::memory {

std::string format_bytes(std::size_t bytes) {
  if (bytes < 1_KiB) return fmt::format("{} B", bytes);
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  double amount = static_cast<double>(bytes) / 1024;
  std::size_t unit = 0;
  for (; amount >= 1024; ++unit) amount /= 1024;
  return fmt::format("{:.{}f} {}", amount, unit < 2 ? 1 : 2, kUnits.at(unit));
}

std::size_t parse_bytes(const std::string& text) {
  const std::string compact = detail::lower_case_without_spaces(text);
  const std::size_t digits = std::min(compact.find_first_not_of("0123456789."), compact.size());
  const auto amount = detail::parse_number<double>(compact.substr(0, digits));

  std::string_view unit = std::string_view(compact).substr(digits);
  const std::size_t prefix = unit.empty() ? std::string::npos : std::string_view("kmgt").find(unit[0]);
  const int power = prefix == std::string::npos ? 0 : static_cast<int>(prefix) + 1;
  if (power > 0) unit.remove_prefix(unit.substr(1).starts_with('i') ? 2 : 1);
  if (!amount || !(unit.empty() || unit == "b" || unit == "bytes")) {
    detail::fail("'{}' is not a size; write it like 512MiB, 7.5 GiB, 8g or 1048576", text);
  }
  const double bytes = std::ldexp(*amount, 10 * power);
  if (bytes >= 0x1p63) detail::fail("the size '{}' is too large; it must be under 8 EiB", text);
  return static_cast<std::size_t>(bytes);
}

}  // namespace tare::memory
