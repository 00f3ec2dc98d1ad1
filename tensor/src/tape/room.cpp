// Choosing what to drop. A value's score is the cost of bringing it back, over its size and the time until it is
// needed. That cost takes in its dropped neighbours on the tape, so that the values that stay are spread out as
// checkpoints. The allocator then says which of the best make a block together.
#include <algorithm>
#include <cmath>
#include <queue>

#include <fmt/core.h>

#include <tare/memory/bytes.hpp>

#include "tensor/src/tape/value.hpp"

namespace tare::detail::tape {
namespace {

/// Calls `visit` with the value's step, and with those that would have to run before it.
template <class Visit>
void for_each_step_to(const Value& value, std::uint64_t mark, const Visit& visit) {
  value.maker->visit = mark;
  for (std::vector<Step*> left{value.maker.get()}; !left.empty();) {
    Step& step = *left.back();
    left.pop_back();
    visit(step);
    for (const auto& input : step.inputs) {
      if (input && !input->is_at_hand() && std::exchange(input->maker->visit, mark) != mark)
        left.push_back(input->maker.get());
    }
  }
}

double cost_of_dropping(const Value& first) {
  if (first.source) return 4 * static_cast<double>(first.home->allocation().size);
  const std::uint64_t mark = ++state().visits;
  double cost = 0;
  const auto add = [&](const Step& step) { cost += step.cost; };
  for_each_step_to(first, mark, add);
  for (std::vector<const Value*> left{&first}; !left.empty();) {
    const Value& value = *left.back();
    left.pop_back();
    for (Step* reader : value.readers) {
      if (!reader->is_owed || std::exchange(reader->visit, mark) == mark) continue;
      add(*reader);
      for (const Value* output : reader->outputs) {
        if (output != nullptr && !output->is_at_hand()) left.push_back(output);
      }
    }
  }
  return cost;
}

/// Weighing takes a walk, so a value is ranked by its last known cost, and weighed again only when it comes first.
struct Candidate {
  explicit Candidate(Value& one) : value(&one) {
    const bool is_about_to_be_read = state().plan != 0 && one.plan == state().plan;
    gain = static_cast<double>(one.home->allocation().size) *
           (is_about_to_be_read ? 1 : std::abs(state().now - one.last_need()) + 2);
    score = one.known_cost / gain;
  }

  void weigh() {
    is_weighed = true;
    value->known_cost = cost_of_dropping(*value);
    score = value->known_cost / gain;
  }

  bool operator<(const Candidate& other) const { return score > other.score; }

  Value* value;
  double gain;
  double score;
  bool is_weighed = false;
};

bool can_drop(const Value& value) { return value.is_only_ours() && !(value.source && value.device.is_cpu()); }

}  // namespace

void drop(Value& value) {
  value.let_go();
  value.known_cost = 0;
  for_each_step_to(value, ++state().visits, [](Step& step) { step.is_owed = true; });
}

bool make_room(Allocator& allocator, const Shortage& shortage) {
  const std::size_t bytes = shortage.bytes;
  const int stream = shortage.stream;
  const Lock lock;
  std::vector<Candidate> all;
  for (Value* value : state().housed) {
    if (value->home->comes_from(allocator) && can_drop(*value)) all.emplace_back(*value);
  }
  std::priority_queue<Candidate> left({}, std::move(all));
  Values best;
  while (!left.empty()) {
    for (const std::size_t count = 2 * best.size() + 1; !left.empty() && best.size() < count;) {
      Candidate next = left.top();
      left.pop();
      if (next.is_weighed) {
        best.push_back(next.value->shared_from_this());
      } else {
        next.weigh();
        left.push(next);
      }
    }
    const std::vector<std::size_t> chosen = allocator.enough_to_free(blocks_of(best), bytes, stream);
    for (const std::size_t i : chosen) drop(*best[i]);
    if (!chosen.empty()) return true;
  }
  // Moving, unlike dropping, could go on for ever.
  return shortage.attempts < 8 && stream == 0 && compact(allocator, bytes, std::move(best));
}

std::string describe_room(const Allocator& allocator) {
  const Lock lock;
  std::size_t scattered = 0;
  std::size_t in_use = 0;
  std::size_t sources = 0;
  bool any = taping_since != kNever;
  for (const Value* value : state().housed) {
    if (!value->home->comes_from(allocator)) continue;
    any = true;
    if (value->home->use() > memory::Use::Activation) continue;
    (can_drop(*value) ? scattered : value->source ? sources : in_use) += value->home->allocation().size;
  }
  if (!any) return "";
  std::string text = "RecomputeGuard could not make room. It drops no parameters, gradients or optimizer state";
  const auto add = [&](std::size_t bytes, const char* what) {
    if (bytes > 0) text += fmt::format(",\n  nor {} {}", memory::format_bytes(bytes), what);
  };
  add(in_use, "that your code or the running op holds; let go of tensors once they are used, or take a smaller batch");
  add(sources,
      "that it cannot recompute: made before the guard, without gradients, by a Function or on another stream, or "
      "copied from another device");
  add(scattered, "that it could drop, but that would leave no block large enough");
  return text;
}

}  // namespace tare::detail::tape
