#include "tools/cli/src/advise.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "base/internal/fail.hpp"
#include "tools/cli/src/replayer.hpp"

namespace tare::detail {
namespace {

using memory::format_bytes;

constexpr std::array kSettings = {"",
                                  "expandable_segments:True",
                                  "max_split_size_mb:32",
                                  "max_split_size_mb:128",
                                  "max_split_size_mb:512",
                                  "roundup_power2_divisions:4",
                                  "roundup_power2_divisions:16"};
/// Every segment and page is a multiple of it.
constexpr std::size_t kStep = 2_MiB;
/// For each setting.
constexpr std::size_t kEventsToScan = 2'000'000;

class Search {
 public:
  Search(const Trace& trace, std::string settings) : trace_(trace), settings_(std::move(settings)) {
    // Below this, the run's own settings would be judged on a tidier cache than the run had.
    const Timeline& timeline = trace.timeline;
    const bool are_own = AllocatorSettings::parse(settings_) == AllocatorSettings::parse(timeline.settings);
    for (std::size_t i = 0; are_own && i < timeline.start; ++i) {
      if (timeline.events[i].op == MemoryEvent::Op::Reserve) least_ += timeline.events[i].size;
    }
  }

  /// Nothing if it runs out.
  std::optional<memory::Stats> run(std::size_t capacity) {
    Replayer replayer(trace_, capacity, settings_);
    for (std::size_t i = 0; i < trace_.timeline.events.size(); ++i, ++events_) {
      if (replayer.runs_out_at(i)) return std::nullopt;
    }
    return replayer.allocator().stats();
  }

  /// With fragmentation a capacity can fail where a smaller one does. So halving finds one that does, and then as
  /// many below it are tried as the time allows.
  std::size_t smallest_capacity() {
    const std::optional<memory::Stats> free = run(kLargestRecorded);
    if (!free) fail("{}: it does not fit in any device, since it asks for over 2^50 bytes", trace_.path);
    const auto in_steps = [&](std::size_t bytes) {
      return static_cast<std::size_t>(std::ceil(static_cast<double>(bytes) / trace_.timeline.memory_fraction / kStep));
    };
    const std::size_t lowest = in_steps(std::max(free->requested.peak, least_));
    std::size_t enough = in_steps(free->reserved.peak);
    while (!run(enough * kStep)) enough += enough / 8 + 1;
    for (std::size_t low = lowest; low < enough;) {
      const std::size_t middle = (low + enough) / 2;
      run(middle * kStep) ? enough = middle : low = middle + 1;
    }
    events_ = 0;
    for (std::size_t steps = enough; steps-- > lowest && events_ < kEventsToScan; events_ += 100) {
      if (run(steps * kStep)) enough = steps;
    }
    return enough * kStep;
  }

 private:
  const Trace& trace_;
  std::string settings_;
  std::size_t least_ = 0;
  std::size_t events_ = 0;
};

std::string name_of(const Advice::Trial& trial) {
  return trial.settings.empty() ? "the default settings" : trial.settings;
}

std::string verdict_of(const Advice& advice, std::size_t capacity) {
  const std::size_t now = advice.as_given.smallest_capacity;
  const Advice::Trial& best = advice.others.front();
  if (advice.live_bytes > capacity) {
    return fmt::format("no setting helps: live tensors are the cause, for they alone need {} of the {}",
                       format_bytes(advice.live_bytes), format_bytes(capacity));
  }
  const auto cure =
      std::find_if(advice.others.begin(), advice.others.end(), [](const Advice::Trial& trial) { return trial.fits; });
  if (!advice.as_given.fits && cure != advice.others.end()) {
    return fmt::format("{} helps: with it the run fits in {}, and needs {} in place of {}", name_of(*cure),
                       format_bytes(capacity), format_bytes(cure->smallest_capacity), format_bytes(now));
  }
  if (best.smallest_capacity + now / 100 >= now && advice.live_bytes < now / 10 * 9) {
    return fmt::format(
        "none of these settings helps, though live tensors take only {} of the {} needed; the rest is cached in "
        "pieces, or for other streams",
        format_bytes(advice.live_bytes), format_bytes(now));
  }
  if (best.smallest_capacity + now / 100 >= now) {
    return fmt::format("no setting helps: live tensors are the cause, with {} of the {} needed",
                       format_bytes(advice.live_bytes), format_bytes(now));
  }
  return fmt::format("{} helps most, by {}{}", name_of(best), format_bytes(now - best.smallest_capacity),
                     advice.as_given.fits ? "" : ", but not enough to fit");
}

}  // namespace

Advice advise(const Trace& trace, std::size_t capacity, const std::string& settings) {
  const auto trial = [&](const std::string& text) {
    Search search(trace, text);
    return Advice::Trial{text, search.smallest_capacity(), search.run(capacity).has_value()};
  };
  Advice advice{0, trial(settings), {}, ""};
  advice.live_bytes = Search(trace, settings).run(kLargestRecorded)->requested.peak;
  for (const char* other : kSettings) {
    if (AllocatorSettings::parse(other) != AllocatorSettings::parse(settings)) advice.others.push_back(trial(other));
  }
  std::stable_sort(advice.others.begin(), advice.others.end(),
                   [](const auto& a, const auto& b) { return a.smallest_capacity < b.smallest_capacity; });
  advice.verdict = verdict_of(advice, capacity);
  if (!trace.has_history()) {
    advice.verdict =
        "these figures are for the tensors at the end alone; without a history, what the run needs is unknown";
  } else if (trace.timeline.start > 0 && advice.live_bytes <= capacity) {
    advice.verdict +=
        "; but the history starts mid-run, so other settings start from a tidy cache, and look better than they are";
  }
  return advice;
}

}  // namespace tare::detail
