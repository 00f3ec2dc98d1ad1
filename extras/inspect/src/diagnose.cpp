// Says why a request most likely failed.
#include <algorithm>

#include <fmt/core.h>

#include "extras/inspect/src/advice.hpp"

namespace tare::detail {
namespace {

using memory::Explanation;
using memory::format_bytes;
using memory::Holder;
using memory::Use;
using Cause = Explanation::Cause;

std::string fragmentation(const Explanation& state, const RequestHistory& earlier) {
  std::string text = fmt::format("most likely fragmentation: {} are cached and free, but the largest piece has {}",
                                 format_bytes(state.reserved - state.allocated), format_bytes(state.largest_free));
  if (earlier.keeps_growing()) {
    text += fmt::format(
        "\nthis line's requests have grown from {} to {}, so that no cached block fits the next; run the longest batch "
        "first, pad batches to a few lengths, or set roundup_power2_divisions",
        format_bytes(earlier.first()), format_bytes(earlier.largest()));
  }
  return text + fmt::format(
                    "\nlive blocks pin the segments that they were split from; make long-lived tensors first, or set "
                    "{}max_split_size_mb in TARE_ALLOC_CONF",
                    state.device.is_cuda() ? "" : "expandable_segments:True or ");
}

std::string too_large(const Explanation& state, const Failure& failure, const RequestHistory& earlier) {
  std::string text = "most likely the job is too large: ";
  if (earlier.has_jumped()) {
    text += fmt::format(
        "this batch is unusually long, for an op that had asked for at most {} now asked for {}; cap the length, or "
        "split such batches",
        format_bytes(earlier.usual()), format_bytes(earlier.largest()));
  } else if (earlier.keeps_growing()) {
    text += fmt::format("this line's requests have grown from {}; if batches get ever longer, cap their length",
                        format_bytes(earlier.first()));
  } else if (failure.figures.requested > failure.figures.capacity) {
    text += "this one request exceeds the device; check the shapes, and what they broadcast to";
  } else if (state.bytes_of(Use::Parameter) + state.bytes_of(Use::Gradient) + state.bytes_of(Use::OptimizerState) >
             state.allocated / 4 * 3) {
    text +=
        "the weights, their gradients and the optimizer's state fill the device, whatever the batch; use a smaller "
        "model, freeze layers, or take an optimizer with less state";
  } else {
    text += "one step needs more than the device has; use a smaller batch, and accumulate gradients";
    if (failure.remarks.empty() && state.bytes_of(Use::Activation) >= state.allocated / 4) {
      text +=
          "\nor keep the batch, and declare a tare::memory::RecomputeGuard, wrap blocks in tare::checkpoint, or save "
          "to "
          "the host under a tare::memory::OffloadGuard; 'tare lab make-it-fit' compares them";
    }
  }
  if (state.foreign > state.reserved / 2)
    text += "\nmuch of the device is not tare's; look for other processes with nvidia-smi";
  return text;
}

}  // namespace

void diagnose(Explanation& state, const Failure& failure, const RequestHistory& earlier) {
  std::size_t leaked = 0;
  for (const Holder& holder : state.holders) leaked += holder.looks_like_leak ? holder.bytes : 0;
  const auto [requested, capacity, allocated, reserved] = failure.figures;
  const std::size_t cached = reserved - allocated;
  const std::size_t unused = cached + (failure.refusal.empty() ? capacity - std::min(capacity, reserved) : 0);

  const bool pieces_explain =
      cached > reserved / 10 && !earlier.has_jumped() && (cached >= requested || unused >= requested + capacity / 7);
  const auto largest = std::find_if(state.holders.begin(), state.holders.end(),
                                    [](const Holder& holder) { return holder.looks_like_leak; });
  bool is_leak = false;
  if (leaked > 0 && leaked >= allocated / 10) {
    // A line that keeps growing its own result, as with cat(), is also what cut up the cache.
    const bool regrows =
        largest->count < 3 && largest->origin.op == failure.origin.op && largest->bytes >= requested / 2;
    const bool dominates = leaked >= allocated / 2 && leaked >= requested / 2;
    is_leak = pieces_explain ? regrows || leaked >= 2 * cached
                             : dominates || (leaked + unused >= requested && !earlier.has_jumped());
  }
  const std::string pile = leaked == 0 ? ""
                                       : fmt::format("{} have piled up, most of it behind {}", format_bytes(leaked),
                                                     to_string(largest->origin.site));
  // There are remarks under a RecomputeGuard. What that keeps of one long step looks like the remains of several.
  if (is_leak && (failure.remarks.empty() || largest->count >= 3 || largest->kind != Holder::Kind::Graph)) {
    state.cause = Cause::Leak;
    state.diagnosis = "most likely a leak: " + pile;
  } else {
    state.cause = pieces_explain ? Cause::Fragmentation : Cause::TooLarge;
    state.diagnosis = pieces_explain ? fragmentation(state, earlier) : too_large(state, failure, earlier);
    if (leaked > 0 && leaked >= allocated / 10) state.diagnosis += "\nbesides, " + pile;
  }
  if (!failure.remarks.empty()) state.diagnosis += "\n" + failure.remarks;
}

}  // namespace tare::detail
