#pragma once

#include <cstddef>
#include <string>

namespace tare {

inline namespace literals {

constexpr std::size_t operator""_KiB(unsigned long long count) { return count << 10; }
constexpr std::size_t operator""_MiB(unsigned long long count) { return count << 20; }
constexpr std::size_t operator""_GiB(unsigned long long count) { return count << 30; }

}  // namespace literals

namespace memory {

/// "512 B", "11.0 MiB".
std::string format_bytes(std::size_t bytes);

/// Reads "8GiB", "7.79 GiB", "512mb", "8g" or plain bytes. Every unit is a power of 1024, as on a GPU's box.
std::size_t parse_bytes(const std::string& text);

}  // namespace memory
}  // namespace tare
