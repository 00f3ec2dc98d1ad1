// What register_hook() and retain_grad() attach to a tensor's gradient.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include <tare/autograd/tensor.hpp>

#include "tensor/internal/tracked.hpp"

namespace tare::detail {

struct Hook {
  std::shared_ptr<std::function<Tensor(const Tensor&)>> function;
  Origin origin;
  /// The handles that it captured on the very tensor that it watches. Each closes a cycle.
  std::uint32_t captures = 0;
  TensorImpl* watched = nullptr;
};
/// A removed hook leaves an empty place, so that the others keep their numbers.
using Hooks = std::vector<Hook>;

/// What the user attached to one output of a node.
struct Watcher {
  std::uint32_t output;
  std::shared_ptr<Hooks> hooks;
  std::weak_ptr<Tensor> retained_grad;
};

/// Each hook may replace the gradient. `hooks` may be null.
void run_hooks(const Hooks* hooks, Tensor& grad);
/// `grads` has a gradient for each output of the watchers' node.
void run_watchers(const std::vector<Watcher>& watchers, std::span<Tensor> grads);

void visit_captured(const Hooks* hooks, OwnedVisitor& visitor);

}  // namespace tare::detail
