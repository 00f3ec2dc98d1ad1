#include "memory/internal/settings.hpp"

#include <algorithm>
#include <bit>
#include <string_view>
#include <vector>

#include "base/internal/fail.hpp"
#include "base/internal/text.hpp"

namespace tare::detail {
namespace {

using Divisions = decltype(AllocatorSettings::roundup_power2_divisions);

struct Pair {
  std::string_view key;
  std::string_view value;
};

/// Splits "a:1,b:[2:3,4:5]" at the commas outside brackets.
std::vector<Pair> split_pairs(std::string_view text) {
  std::vector<Pair> pairs;
  while (!text.empty()) {
    std::size_t end = text.find_first_of(",[");
    if (end != std::string_view::npos && text[end] == '[') end = text.find(',', text.find(']', end));
    const std::string_view item = text.substr(0, end);
    text.remove_prefix(std::min(item.size() + 1, text.size()));
    if (item.empty()) continue;
    const std::size_t colon = item.find(':');
    if (colon == std::string_view::npos) fail("the allocator setting '{}' has no value; write it as key:value", item);
    pairs.push_back({item.substr(0, colon), item.substr(colon + 1)});
  }
  return pairs;
}

std::size_t parse_mebibytes(const Pair& pair) {
  const auto count = parse_number<std::size_t>(pair.value);
  if (!count || *count < 20) fail("{} is '{}', but must be a whole number, at least 20", pair.key, pair.value);
  return std::min(*count, std::numeric_limits<std::size_t>::max() / 2_MiB) * 1_MiB;
}

std::size_t parse_power_of_two(std::string_view text) {
  const auto number = parse_number<std::size_t>(text);
  if (!number || std::popcount(*number) > 1) {
    fail("roundup_power2_divisions has '{}', but takes a power of two, or a list like [256:1,512:2,>:4]", text);
  }
  return *number;
}

std::size_t interval_of(std::size_t mebibytes) {
  return std::clamp<std::size_t>(std::bit_width(mebibytes), 1, Divisions().size()) - 1;
}

Divisions parse_divisions(std::string_view text) {
  Divisions divisions{};
  if (!text.starts_with('[') || !text.ends_with(']')) {
    divisions.fill(parse_power_of_two(text));
    return divisions;
  }
  // As in PyTorch: the first entry also covers smaller sizes, and ">" those above the entry before it.
  std::optional<std::size_t> last;
  for (const Pair& pair : split_pairs(text.substr(1, text.size() - 2))) {
    const std::size_t count = parse_power_of_two(pair.value);
    if (pair.key == ">") {
      std::fill(divisions.begin() + last.value_or(0) + 1, divisions.end(), count);
      continue;
    }
    const std::size_t interval = interval_of(parse_power_of_two(pair.key));
    std::fill(divisions.begin() + (last ? interval : 0), divisions.begin() + interval + 1, count);
    last = interval;
  }
  return divisions;
}

bool changes_no_figure(const Pair& pair) {
  return pair.key.starts_with("pinned_") || pair.key == "release_lock_on_cudamalloc" ||
         pair.key == "graph_capture_record_stream_reuse" || (pair.key == "backend" && pair.value == "native");
}

}  // namespace

std::string AllocatorSettings::known_part_of(const std::string& text) {
  std::string known;
  const std::string compact = lower_case_without_spaces(text);
  for (const Pair& pair : split_pairs(compact)) {
    const std::string setting = fmt::format("{}:{}", pair.key, pair.value);
    try {
      if (parse(setting) != AllocatorSettings()) known += fmt::format("{}{}", known.empty() ? "" : ",", setting);
    } catch (const Error&) {
      continue;
    }
  }
  return known;
}

AllocatorSettings AllocatorSettings::parse(const std::string& text) {
  AllocatorSettings settings;
  settings.text = lower_case_without_spaces(text);
  for (const Pair& pair : split_pairs(settings.text)) {
    if (pair.key == "max_split_size_mb") {
      settings.max_split_size = parse_mebibytes(pair);
    } else if (pair.key == "max_non_split_rounding_mb") {
      settings.max_non_split_rounding = parse_mebibytes(pair);
    } else if (pair.key == "roundup_power2_divisions") {
      settings.roundup_power2_divisions = parse_divisions(pair.value);
    } else if (pair.key == "garbage_collection_threshold") {
      const double share = parse_number<double>(pair.value).value_or(0);
      if (!(share > 0 && share < 1)) fail("{} is '{}', but must be above 0 and below 1", pair.key, pair.value);
      settings.garbage_collection_threshold = share;
    } else if (pair.key == "expandable_segments") {
      if (pair.value != "true" && pair.value != "false")
        fail("{} is '{}', but must be True or False", pair.key, pair.value);
      settings.expandable_segments = pair.value == "true";
    } else if (!changes_no_figure(pair)) {
      fail(
          "the allocator setting '{}:{}' is not supported; use expandable_segments, max_split_size_mb, "
          "max_non_split_rounding_mb, roundup_power2_divisions or garbage_collection_threshold",
          pair.key, pair.value);
    }
  }
  return settings;
}

std::size_t AllocatorSettings::round(std::size_t bytes) const {
  if (text.empty()) return round_up(bytes, kSmallestBlock);
  const std::size_t divisions = roundup_power2_divisions[interval_of(bytes / 1_MiB)];
  if (divisions <= 1 || (bytes - 1) / kSmallestBlock < divisions) return round_up(bytes, kSmallestBlock);
  return round_up(bytes, std::bit_floor(bytes) / divisions);
}

}  // namespace tare::detail
