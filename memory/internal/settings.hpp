#pragma once

#include <array>
#include <cstddef>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include <tare/memory/bytes.hpp>

namespace tare::detail {

inline constexpr std::size_t kSmallestBlock = 512;

struct Setting {
  std::string_view key;
  std::string_view value;
};

/// Splits "a:1,b:[2:3,4:5]" at the commas outside brackets.
std::vector<Setting> split_settings(std::string_view text);

/// The caching allocator's settings, as in PYTORCH_CUDA_ALLOC_CONF.
struct AllocatorSettings {
  /// Throws an Error for a setting that is unknown or out of range.
  static AllocatorSettings parse(const std::string& text);

  /// Also says on stderr which of them are ignored.
  static AllocatorSettings parse_and_warn(const std::string& text);

  friend bool operator==(const AllocatorSettings& a, const AllocatorSettings& b) { return a.fields() == b.fields(); }

  /// The block size that serves a request.
  std::size_t round(std::size_t bytes) const;

  std::string text;                  ///< What they were parsed from.
  std::vector<std::string> ignored;  ///< Those of PyTorch's settings in it that tare does not model.
  std::optional<double> memory_fraction;
  std::size_t large_segment_size = 20_MiB;
  std::size_t max_split_size = std::numeric_limits<std::size_t>::max();
  std::size_t max_non_split_rounding = 20_MiB;
  double garbage_collection_threshold = 0;
  /// One entry for each power of two, from 1 MiB and less to 32 GiB and more.
  std::array<std::size_t, 16> roundup_power2_divisions{};
  bool expandable_segments = false;

 private:
  using Fields = std::tuple<std::size_t, std::size_t, std::size_t, double, std::array<std::size_t, 16>, bool>;
  Fields fields() const {
    return {large_segment_size,           max_split_size,           max_non_split_rounding,
            garbage_collection_threshold, roundup_power2_divisions, expandable_segments};
  }
};

constexpr std::size_t round_up(std::size_t bytes, std::size_t power_of_two) {
  return (bytes + power_of_two - 1) & ~(power_of_two - 1);
}

}  // namespace tare::detail
