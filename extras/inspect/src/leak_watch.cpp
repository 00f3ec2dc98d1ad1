// Bytes alone would raise false alarms, since batches vary. A leak holds ever more objects, and keeps its oldest.
#include <iostream>
#include <map>
#include <tuple>

#include <tare/inspect/leak_watch.hpp>

#include "base/internal/fail.hpp"
#include "extras/inspect/src/advice.hpp"
#include "extras/inspect/src/census.hpp"

namespace tare::memory {

using namespace detail;

namespace {

/// Keeping a number from each step is no leak, until it comes to this.
constexpr std::size_t kLeastPlainGrowth = 1_MiB;

/// All that one line's tensors hold, alone or before others.
struct Holding {
  std::size_t bytes = 0;
  std::size_t host_bytes = 0;
  std::size_t objects = 0;
  std::size_t regrowths = 0;
  std::uint64_t oldest = UINT64_MAX;

  std::size_t weight() const { return bytes + host_bytes; }
};

struct Streak {
  Holding first;
  Holding last;
  std::size_t rises = 0;
  std::uint64_t births_at_first_rise = 0;
  bool reported = false;

  void follow(const Holding& now, std::uint64_t births) {
    const bool regrown = now.regrowths > 0;
    if (now.weight() < last.weight() || (rises > 0 && !regrown && now.oldest >= births_at_first_rise)) {
      first = now;
      rises = 0;
    } else if (now.weight() > last.weight() && (now.objects > last.objects || regrown) && rises++ == 0) {
      births_at_first_rise = births;
    }
    last = now;
  }
};

using WatchedLine = std::tuple<Group::Role, int, std::string>;

struct Observation {
  Holding holding;
  const Finding* largest = nullptr;
};

std::map<WatchedLine, Observation> by_line(const Survey& found) {
  std::map<WatchedLine, Observation> lines;
  for (const Finding& finding : found.findings) {
    if (finding.role == Group::Role::RunningOp) continue;
    // A model's gradients and state come in as its layers first learn.
    const bool is_model =
        finding.role == Group::Role::Optimizers
            ? finding.holder.count == 1
            : finding.role == Group::Role::Parameters && finding.generations == 1 && finding.copies_of_model < 2;
    if (is_model && finding.holder.nodes == 0) continue;
    const CallSite& site = finding.holder.origin.site;
    auto& [holding, largest] = lines[{finding.role, site.line, site.file != nullptr ? site.file : ""}];
    if (largest == nullptr) largest = &finding;
    holding = {holding.bytes + finding.holder.bytes, holding.host_bytes + finding.holder.host_bytes,
               holding.objects + finding.objects, std::max(holding.regrowths, finding.regrowths),
               std::min(holding.oldest, finding.oldest)};
  }
  return lines;
}

}  // namespace

struct LeakWatch::State {
  Device device;
  LeakWatchOptions options;
  std::map<WatchedLine, Streak> streaks{};
};

LeakWatch::LeakWatch(Device device, const LeakWatchOptions& options)
    : state_(std::make_unique<State>(State{device, options})) {
  if (options.patience < 2) fail("LeakWatch: patience is {}, but must be at least 2", options.patience);
  const Survey found = survey(take_census(device));
  for (const auto& [line, seen] : by_line(found)) state_->streaks[line] = {seen.holding, seen.holding};
}

LeakWatch::LeakWatch(LeakWatch&&) noexcept = default;
LeakWatch& LeakWatch::operator=(LeakWatch&&) noexcept = default;
LeakWatch::~LeakWatch() = default;

std::optional<Leak> LeakWatch::step() {
  if (!state_) fail("LeakWatch: this one was moved from; call step() on the one that it was moved to");
  const Survey found = survey(take_census(state_->device));
  const std::map<WatchedLine, Observation> lines = by_line(found);
  // A sum moves to whichever line wrote it last, and takes its streak along.
  std::map<std::uint64_t, Streak> by_oldest;
  for (const auto& [line, streak] : state_->streaks) by_oldest[streak.last.oldest] = streak;
  std::erase_if(state_->streaks, [&](const auto& entry) { return !lines.contains(entry.first); });
  for (const auto& [line, seen] : lines) {
    if (by_oldest.contains(seen.holding.oldest)) state_->streaks[line] = by_oldest[seen.holding.oldest];
  }

  std::optional<Leak> leak;
  Streak* worst = nullptr;
  for (const auto& [line, seen] : lines) {
    Streak& streak = state_->streaks[line];
    streak.follow(seen.holding, found.births);
    if (streak.reported || streak.rises < state_->options.patience) continue;
    const std::size_t bytes = streak.last.bytes - std::min(streak.last.bytes, streak.first.bytes);
    const std::size_t host_bytes = streak.last.host_bytes - std::min(streak.last.host_bytes, streak.first.host_bytes);
    if ((host_bytes == 0 && bytes < kLeastPlainGrowth) ||
        (worst != nullptr && worst->last.weight() >= streak.last.weight()))
      continue;
    worst = &streak;
    leak = {advise(*seen.largest), streak.rises, bytes / streak.rises, host_bytes / streak.rises};
  }
  if (worst != nullptr) worst->reported = true;
  if (leak && state_->options.print) std::cerr << "tare: on " << state_->device << ", " << *leak << '\n';
  return leak;
}

std::string to_string(const Leak& leak) {
  const bool on_host = leak.host_bytes_per_step > leak.bytes_per_step;
  return fmt::format("a holder has grown in {} steps, by {}{} each\n{}", leak.steps,
                     format_bytes(on_host ? leak.host_bytes_per_step : leak.bytes_per_step),
                     on_host ? " of host memory" : "", to_string(leak.holder));
}

std::ostream& operator<<(std::ostream& out, const Leak& leak) { return out << to_string(leak); }

}  // namespace tare::memory
