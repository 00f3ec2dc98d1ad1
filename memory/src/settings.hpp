#pragma once

#include <array>
#include <cstddef>
#include <limits>
#include <string>

#include <tare/memory/bytes.hpp>

namespace tare::detail {

/// The caching allocator's settings, as in PYTORCH_CUDA_ALLOC_CONF.
struct AllocatorSettings {
  /// Throws an Error for a setting that is unknown or out of range.
  static AllocatorSettings parse(const std::string& text);

  /// The block size that serves a request.
  std::size_t round(std::size_t bytes) const;

  std::string text;  ///< What they were parsed from.
  std::size_t max_split_size = std::numeric_limits<std::size_t>::max();
  std::size_t max_non_split_rounding = 20_MiB;
  double garbage_collection_threshold = 0;
  /// One entry for each power of two, from 1 MiB and less to 32 GiB and more.
  std::array<std::size_t, 16> roundup_power2_divisions{};
};

constexpr std::size_t round_up(std::size_t bytes, std::size_t power_of_two) {
  return (bytes + power_of_two - 1) & ~(power_of_two - 1);
}

}  // namespace tare::detail
