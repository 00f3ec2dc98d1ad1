// Sizes alone would raise false alarms, since batches vary. What marks a leak is age: a healthy holder has only what
// the last step or two made, whereas a leak keeps its oldest objects, and has some from ever more steps.
#include <iostream>
#include <map>
#include <set>

#include <tare/inspect/leak_watch.hpp>
#include <tare/memory/memory.hpp>

#include "base/internal/fail.hpp"
#include "extras/inspect/src/analysis/advice.hpp"
#include "extras/inspect/src/analysis/print.hpp"
#include "extras/inspect/src/live/census.hpp"
#include "tensor/internal/tracked.hpp"

namespace tare::memory {

using namespace detail;

namespace {

/// Keeping a number from each step is no leak, until it comes to this.
constexpr std::size_t kLeastPlainGrowth = 1_MiB;

// A census takes time for each live object. So that a run stays linear, its steps must earn what the censuses spend.
constexpr std::size_t kMostCredit = 1'000'000;
constexpr std::size_t kCreditPerStep = 2000;
constexpr std::size_t kCreditPerBirth = 4;

/// The time between two censuses.
struct Period {
  Time began;
  std::size_t steps;
};

/// What a holder has from one period.
struct Remains {
  std::size_t period;
  std::size_t bytes = 0;
  std::size_t host_bytes = 0;
};

struct Holding {
  Time oldest = UINT64_MAX;  ///< It names the holder from one census to the next, since a sum may change its line.
  std::vector<Remains> remains;
  std::size_t chain_bytes = 0;  ///< Of a tensor that cat() regrows, and that nothing else reads.
  Time chain_began = 0;
};

/// How one holder has grown.
struct Growth {
  std::size_t periods = 0;
  std::size_t steps = 0;
  std::size_t bytes = 0;
  std::size_t host_bytes = 0;
};

/// A model's gradients and state come in as its layers first learn.
bool comes_with_learning(const Group& group, Use use) {
  const bool is_one_model =
      group.role == Group::Role::Parameters || (group.role == Group::Role::Optimizers && group.roots.size() == 1);
  return is_one_model && (use == Use::Gradient || use == Use::OptimizerState);
}

}  // namespace

struct LeakWatch::State {
  /// False if this step must go without a census.
  bool earn_census() {
    const CensusLock lock;
    const Time births = Tracked::births(lock);
    credit += kCreditPerStep + kCreditPerBirth * (births - std::exchange(births_at_last_step, births));
    if (credit < Tracked::population(lock)) return false;
    credit = std::min(credit - Tracked::population(lock), kMostCredit);
    return true;
  }

  /// By group. It counts only what was made since the watch began.
  std::vector<Holding> holdings_in(const OwnershipGraph& graph, const Ownership& ownership) const {
    std::vector<Holding> holdings(ownership.groups().size());
    std::size_t period = 0;
    for (OwnershipGraph::Index i = 0; i < graph.size(); ++i) {
      const auto* block = graph.block(i);
      const auto* node = graph.node(i);
      const Time birth = graph.objects[i].birth;
      if (birth < periods[0].began || !(block != nullptr ? block->size > 0 : node != nullptr && node->is_on_device))
        continue;
      while (period + 1 < periods.size() && birth >= periods[period + 1].began) ++period;
      const Group& group = ownership.groups()[ownership.first_group_of(i)];
      Holding& holding = holdings[ownership.first_group_of(i)];
      if (holding.remains.empty() || holding.remains.back().period != period) {
        if (group.role == Group::Role::RunningOp || (block != nullptr && comes_with_learning(group, block->use)))
          continue;
        holding.remains.push_back({period});
      }
      holding.oldest = std::min(holding.oldest, birth);
      holding.remains.back().bytes += block != nullptr ? block->size : 0;
      holding.remains.back().host_bytes += node != nullptr ? node->host_bytes : 0;
      if (block != nullptr && block->history.chain_began != 0 && !block->history.chain_is_read &&
          block->bytes > holding.chain_bytes) {
        holding.chain_bytes = block->bytes;
        holding.chain_began = block->history.chain_began;
      }
    }
    return holdings;
  }

  /// The latest period has the step's own tensors too, and the first may have the set-up, so the rate is of those
  /// between.
  std::optional<Leak> leak_in_remains(const Holding& holding, std::map<Time, Growth>& seen) const {
    const std::size_t count = seen[holding.oldest].periods = holding.remains.size();
    const auto before = growths.find(holding.oldest);
    if (count < options.patience || before == growths.end() || count <= before->second.periods) return std::nullopt;
    Growth sum;
    Leak leak;
    for (std::size_t i = 0; i < count; ++i) {
      const Remains& remains = holding.remains[i];
      leak.steps += periods[remains.period].steps;
      if (i + 1 == count || (i == 0 && count > 2)) continue;
      sum = {0, sum.steps + periods[remains.period].steps, sum.bytes + remains.bytes,
             sum.host_bytes + remains.host_bytes};
    }
    leak.bytes_per_step = sum.bytes / sum.steps;
    leak.host_bytes_per_step = sum.host_bytes / sum.steps;
    return leak;
  }

  /// A regrown tensor is new at each step, so here it is the size that must rise.
  std::optional<Leak> leak_in_chain(const Holding& holding, std::map<Time, Growth>& seen) const {
    if (holding.chain_began == 0) return std::nullopt;
    const auto before = chains.find(holding.chain_began);
    Growth& growth = seen[holding.chain_began] =
        before != chains.end() ? before->second : Growth{1, 0, holding.chain_bytes};
    if (before == chains.end() || holding.remains.back().period + 1 != periods.size()) return std::nullopt;
    growth.steps += periods.back().steps;
    if (++growth.periods < options.patience) return std::nullopt;
    return Leak{
        {}, growth.steps + 1, (holding.chain_bytes - std::min(holding.chain_bytes, growth.bytes)) / growth.steps, 0};
  }

  /// No object will ever be born into a period that has passed, so those that have none left can go.
  void begin_period(Time now, const std::vector<Holding>& holdings) {
    std::set<std::size_t> inhabited = {0};
    for (const Holding& holding : holdings) {
      for (const Remains& remains : holding.remains) inhabited.insert(remains.period);
    }
    std::vector<Period> kept;
    kept.reserve(inhabited.size() + 1);
    for (const std::size_t period : inhabited) kept.push_back(periods[period]);
    kept.push_back({now, 0});
    periods = std::move(kept);
  }

  Device device;
  LeakWatchOptions options;
  Time births_at_last_step = Tracked::births(CensusLock());
  std::size_t credit = kMostCredit;
  std::vector<Period> periods = {{births_at_last_step, 0}};
  std::map<Time, Growth> growths{};  ///< At the last census, by each holder's oldest object.
  std::map<Time, Growth> chains{};   ///< The same, by when each began. Their bytes are those at the first census.
  std::set<Time> reported_holders{};
  std::set<Line> reported_lines{};
};

LeakWatch::LeakWatch(Device device, const LeakWatchOptions& options)
    : state_(std::make_unique<State>(State{device, options})) {
  if (options.patience < 2) fail("LeakWatch: patience is {}, but must be at least 2", options.patience);
  allocated(device);  // It throws if there is no such device.
}

LeakWatch::LeakWatch(LeakWatch&&) noexcept = default;
LeakWatch& LeakWatch::operator=(LeakWatch&&) noexcept = default;
LeakWatch::~LeakWatch() = default;

std::optional<Leak> LeakWatch::step() {
  if (!state_) fail("LeakWatch: this one was moved from; call step() on the one that it was moved to");
  State& state = *state_;
  ++state.periods.back().steps;
  if (!state.earn_census()) return std::nullopt;
  const OwnershipGraph graph = take_census(state.device);
  const Ownership ownership(graph);
  const std::vector<Holding> holdings = state.holdings_in(graph, ownership);

  const auto rate = [](const Leak& leak) { return leak.bytes_per_step + leak.host_bytes_per_step; };
  const auto line_at = [&](std::size_t group) {
    return line_of(ownership.groups()[group].role, ownership.groups()[group].origin);
  };
  std::map<Time, Growth> growths;
  std::map<Time, Growth> chains;
  std::optional<Leak> worst;
  std::size_t worst_group = 0;
  for (std::size_t group = 0; group < holdings.size(); ++group) {
    std::optional<Leak> leak = state.leak_in_chain(holdings[group], chains);
    if (auto piled = state.leak_in_remains(holdings[group], growths)) leak = std::move(piled);
    if (!leak || state.reported_holders.contains(holdings[group].oldest) ||
        state.reported_lines.contains(line_at(group)))
      continue;
    if (leak->host_bytes_per_step == 0 && leak->bytes_per_step * leak->steps < kLeastPlainGrowth) continue;
    if (worst && rate(*worst) >= rate(*leak)) continue;
    worst = std::move(leak);
    worst_group = group;
  }
  state.growths = std::move(growths);
  state.chains = std::move(chains);
  state.begin_period(graph.births, holdings);
  if (!worst) return std::nullopt;

  state.reported_holders.insert(holdings[worst_group].oldest);
  state.reported_lines.insert(line_at(worst_group));
  Survey found = survey(graph, ownership);
  for (Finding& finding : found.findings) {
    finding.is_seen_to_grow = true;
    if (finding.group == worst_group)
      worst->holder = HolderRow::of(holders_of(finding, advise(finding, found.program))).at(0).holder;
  }
  if (state.options.print) std::cerr << "tare: on " << state.device << ", " << *worst << '\n';
  return worst;
}

std::string to_string(const Leak& leak) {
  const bool on_host = leak.host_bytes_per_step > leak.bytes_per_step;
  return fmt::format("a holder has grown in {} steps, by {}{} each\n{}", leak.steps,
                     format_bytes(on_host ? leak.host_bytes_per_step : leak.bytes_per_step),
                     on_host ? " of host memory" : "", to_string(leak.holder));
}

std::ostream& operator<<(std::ostream& out, const Leak& leak) { return out << to_string(leak); }

}  // namespace tare::memory
