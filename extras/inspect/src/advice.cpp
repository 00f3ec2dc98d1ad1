// Says what a holder is, and what to change.
#include "extras/inspect/src/advice.hpp"

#include <algorithm>

#include <fmt/format.h>

namespace tare::detail {
namespace {

using memory::Holder;
using memory::Use;
using Kind = Holder::Kind;
using Role = Group::Role;

constexpr const char* kCreateGraph =
    "backward() with create_graph leaves its graph in grad(), and that graph owns the leaf; use autograd::grad(), or "
    "call zero_grad() after each use";

constexpr const char* kOptimizerState =
    "Adam keeps two numbers for each weight, SGD with momentum one, and plain SGD none";

class Advisor {
 public:
  explicit Advisor(const Finding& finding) : finding_(finding), holder_(finding.holder) {}

  Holder run() {
    switch (finding_.role) {
      case Role::RunningOp: running_op(); break;
      case Role::Cycle: cycle(); break;
      case Role::Optimizers: optimizers(); break;
      case Role::Parameters: parameters(); break;
      default: tensors();
    }
    if (finding_.hook && holder_.kind != Kind::RunningOp && (finding_.hook_captures || holder_.looks_like_leak)) hook();
    holder_.fix = fmt::format("{}", fmt::join(fixes_, "\n"));
    return std::move(holder_);
  }

 private:
  const char* pick(const char* one, const char* several) const { return holder_.count == 1 ? one : several; }
  void fix(std::string advice) { fixes_.push_back(std::move(advice)); }

  void say(Kind kind, bool is_leak, const char* noun, const std::string& predicate) {
    holder_.kind = kind;
    holder_.looks_like_leak = is_leak;
    const Origin& origin = holder_.origin;
    std::string& text = holder_.summary;
    text = fmt::format("{} {}{} made at {}", holder_.count, noun, pick("", "s"), to_string(origin.site));
    if (origin.op != nullptr) text += fmt::format(" ({}{})", origin.backward ? "the backward of " : "", origin.op);
    if (!holder_.names.empty()) {
      const std::size_t shown = std::min<std::size_t>(holder_.names.size(), 3);
      text += fmt::format(" \"{}\"{}", fmt::join(holder_.names.begin(), holder_.names.begin() + shown, "\", \""),
                          shown < holder_.names.size() ? ", ..." : "");
    }
    if (finding_.elsewhere)
      text += fmt::format(", on {}{}", holder_.device.is_cpu() ? "the cpu" : holder_.device.str(),
                          predicate.empty() ? "" : ",");
    if (!predicate.empty()) text += " " + predicate;
  }

  void running_op() {
    holder_.kind = Kind::RunningOp;
    holder_.summary = holder_.origin.op != nullptr ? "temporaries of the running op, " + to_string(holder_.origin)
                                                   : "temporaries of ops on other threads";
    const bool is_state = finding_.bytes_of(Use::OptimizerState) > holder_.bytes / 2;
    fix(is_state ? kOptimizerState : "they go when the op returns; a smaller batch makes them smaller");
  }

  void cycle() {
    say(Kind::Cycle, true, "tensor",
        pick("is in a reference cycle, which no handle of yours reaches",
             "are in reference cycles, which no handle of yours reaches"));
    if (finding_.gradients_have_history) {
      fix(kCreateGraph);
    } else if (!finding_.hook_captures) {
      fix("an op saved this tensor, and its result was then written into it in place; write h = h + f(h), not h += "
          "f(h)");
    }
  }

  void hook() {
    const std::string line = to_string(finding_.hook->site);
    fixes_.insert(
        fixes_.begin(),
        finding_.hook_captures
            ? fmt::format("the hook from {} captures the tensor that owns it, a cycle that outlives your handles; "
                          "capture a .detach() of it, or call remove_hook",
                          line)
            : fmt::format("if the hook from {} captures these tensors or their owner, that is a cycle, though it looks "
                          "like a handle of yours; capture a .detach() or a weak_ptr, or call remove_hook",
                          line));
  }

  void optimizers() {
    const bool owns_model = finding_.indirect_model_bytes > 0;
    if (owns_model) {
      say(Kind::OldModel, true, "optimizer", pick("keeps an old model alive", "keep old models alive"));
    } else {
      say(Kind::OptimizerState, holder_.count > 2, "optimizer", pick("holds its state", "hold their state"));
    }
    fix(holder_.looks_like_leak ? "an optimizer owns its parameters, and a scheduler its optimizer; make both in the "
                                  "model's own scope, and keep neither"
                                : kOptimizerState);
  }

  void parameters() {
    if (finding_.gradients_have_history && holder_.nodes > 0) {
      say(Kind::Graph, true, "gradient", pick("keeps its graph alive", "keep their graphs alive"));
      return fix(kCreateGraph);
    }
    if (finding_.copies_of_model == 0 && finding_.generations > 2) {
      say(Kind::Tensors, true, "tensor", "from many steps require gradients, and keep them");
      return fix("a leaf owns its grad(); keep .detach().cpu(), or drop it when done");
    }
    const bool is_clone = holder_.origin.op != nullptr && std::string_view(holder_.origin.op) == "clone";
    const std::size_t models = finding_.copies_of_model;
    const bool mostly_gradients = finding_.bytes_of(Use::Gradient) > finding_.bytes_of(Use::Parameter);
    say(mostly_gradients ? Kind::Gradients : Kind::Parameters,
        finding_.generations > 2 || (models > 2 && (is_clone || finding_.hook)), "parameter",
        fmt::format("{}{}", models > 1 ? fmt::format("in {} modules", models) : "",
                    finding_.bytes_of(Use::Gradient) == 0 ? ""
                    : models > 1                          ? ", with gradients"
                                                          : "with gradients"));
    if (is_clone)
      fix("this is a second copy of a model; keep a checkpoint on the cpu, with .to(tare::kCPU), or in a file");
    if (models > 1)
      fix("if each is a model of its own, drop it before the next is made, or use one again after reset_parameters()");
    if (finding_.bytes_of(Use::Gradient) > 0)
      fix("zero_grad() frees the gradients, and requires_grad_(false) spares those of layers that need not learn");
    if (fixes_.empty()) fix("if the model is no longer needed, drop it or move it to the cpu");
  }

  void tensors() {
    const std::size_t graph = finding_.bytes_of(Use::Activation) + holder_.host_bytes;
    const std::size_t model =
        finding_.indirect_model_bytes > 0 ? finding_.indirect_model_bytes + finding_.bytes_of(Use::Gradient) : 0;
    const std::size_t unseen = finding_.unseen_bytes;
    const std::size_t rest =
        holder_.bytes + holder_.host_bytes - std::min(holder_.bytes + holder_.host_bytes, graph + model + unseen);
    const std::size_t most = std::max({graph, model, unseen, rest});
    if (most == graph && holder_.nodes > 0) {
      graphs();
      if (unseen > holder_.bytes / 10) fix("these are views too, which keep all of their storage; add .clone()");
    } else if (most == model && holder_.nodes > 0) {
      say(Kind::OldModel, true, "tensor",
          pick("keeps an old model alive, through its graph", "keep old models alive, through their graphs"));
      fix("even after backward(), a loss owns its model's parameters and their gradients; keep .item() or .detach()");
    } else if (most == unseen) {
      say(Kind::View, finding_.calls > 2, "tensor",
          pick("is a small view of a large storage", "are small views of large storages"));
      fix(fmt::format("a view keeps all of its storage; keep {}.clone(){}", finding_.have_history ? ".detach()" : "",
                      finding_.are_scalars ? " or .item()" : ""));
    } else {
      plain();
    }
    // A densely connected network also joins to its own result, but passes each weight once.
    if (finding_.regrowths > 1 && finding_.passes != 1) {
      holder_.looks_like_leak = true;
      fixes_.insert(fixes_.begin(),
                    "each cat() copies all that was gathered so far, and needs it twice over; collect the parts in a "
                    "vector, on the cpu, and cat once at the end");
    }
  }

  void graphs() {
    const bool spans_steps =
        finding_.passes > 2 || (finding_.calls > 1 && (finding_.passes > 1 || finding_.indirect_model_bytes > 0));
    const bool is_carried = spans_steps && finding_.calls < 3 && finding_.passes > finding_.calls;
    const bool is_buffer = finding_.role == Role::Buffers;
    say(Kind::Graph, spans_steps || is_buffer,
        is_buffer                      ? "module buffer"
        : finding_.role == Role::Nodes ? "grad_fn"
                                       : "tensor",
        is_carried ? pick("keeps the graphs of many steps alive", "keep the graphs of many steps alive")
                   : pick("keeps its graph alive", "keep their graphs alive"));
    if (finding_.guarded_elsewhere)
      fix("another thread was under a NoGradGuard, but a guard covers only its own thread; if it was meant for this "
          "work, set one on the thread that runs it");
    const bool after_backward = finding_.passed_nodes > holder_.nodes / 2;
    if (is_buffer) {
      fix("a buffer that is updated with history chains every step's graph; update it under tare::NoGradGuard, or from "
          "a .detach()");
    } else if (is_carried && finding_.are_scalars) {
      fix(fmt::format("a sum of losses owns all their graphs; add up loss.item() or loss.detach(){}",
                      after_backward ? "" : ", and if no backward() follows, run under tare::NoGradGuard"));
    } else if (is_carried) {
      fix(fmt::format(
          "it is carried from step to step with its history; detach() it between steps{}",
          after_backward ? ", in place of retain_graph" : ", or run under tare::NoGradGuard if no backward() follows"));
      if (!after_backward && !finding_.is_recomputing)
        fix("if it is one long sequence, cut that into pieces, or declare a tare::memory::RecomputeGuard");
    } else if (spans_steps) {
      fix(after_backward
              ? "backward() has been through these graphs already; keep .item() or .detach()"
              : fmt::format("if no backward() follows, run the forward under tare::NoGradGuard; else keep .detach(){}",
                            finding_.are_scalars ? " or .item()" : ""));
    } else if (after_backward) {
      fix("backward() has been through this graph; without retain_graph it frees what was saved, and .detach() frees "
          "the rest");
    } else {
      fix("if no backward() follows, run the forward under tare::NoGradGuard, which eval() does not replace; else use "
          "a smaller batch");
    }
  }

  void plain() {
    const bool are_gradients = finding_.bytes_of(Use::Gradient) > holder_.bytes / 2;
    const bool are_weights = finding_.mirrored_bytes + finding_.bytes_of(Use::Parameter) > holder_.bytes / 2;
    const bool several = finding_.calls > 2 && (!are_weights || holder_.bytes > 2 * finding_.all_parameter_bytes);
    say(are_gradients ? Kind::Gradients : Kind::Tensors, several, are_gradients ? "gradient" : "tensor",
        are_weights ? pick("holds a copy of a model's weights", "hold a copy of a model's weights") : "");
    if (are_weights) {
      fix("this is a second copy of the weights, such as a checkpoint; drop it once it is loaded, or keep it on the "
          "cpu");
    } else {
      if (several && std::string_view(holder_.origin.op != nullptr ? holder_.origin.op : "") == "DataLoader")
        fix("if the loader has made them ahead, lower its prefetch");
      fix(fmt::format("drop {} when done, or keep {}{}", pick("it", "them"),
                      finding_.have_history ? ".detach().cpu()" : ".cpu()", finding_.are_scalars ? " or .item()" : ""));
    }
  }

  const Finding& finding_;
  Holder holder_;
  std::vector<std::string> fixes_;
};

}  // namespace

Holder advise(const Finding& finding) { return Advisor(finding).run(); }

}  // namespace tare::detail
