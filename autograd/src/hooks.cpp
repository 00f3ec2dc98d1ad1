#include "autograd/internal/hooks.hpp"

#include <tare/autograd/ops.hpp>

#include "autograd/internal/tensor_impl.hpp"
#include "base/internal/fail.hpp"

namespace tare::detail {

void run_hooks(const Hooks* hooks, Tensor& grad) {
  // By index and by copy, because a hook may add or remove hooks.
  for (std::size_t i = 0; hooks != nullptr && i < hooks->size(); ++i) {
    const auto hook = (*hooks)[i].function;
    if (!hook) continue;
    Tensor changed = [&] {
      const OriginScope user_code;
      return (*hook)(grad);
    }();
    if (!changed.defined()) continue;
    if (changed.sizes() != grad.sizes() || changed.dtype() != grad.dtype() || changed.device() != grad.device()) {
      fail("a hook was given a {} {} gradient on {}, but returned {} {} on {}; it must keep all three", grad.sizes(),
           grad.dtype(), grad.device(), changed.sizes(), changed.dtype(), changed.device());
    }
    grad = std::move(changed);
  }
}

void run_watchers(const std::vector<Watcher>& watchers, std::span<Tensor> grads) {
  for (std::size_t i = 0; i < watchers.size(); ++i) {  // NOLINT(modernize-loop-convert): a hook may add more.
    Tensor& grad = grads[watchers[i].output];
    if (grad.defined()) run_hooks(watchers[i].hooks.get(), grad);
  }
  for (const Watcher& watcher : watchers) {
    const Tensor& grad = grads[watcher.output];
    const std::shared_ptr<Tensor> kept = watcher.retained_grad.lock();
    if (kept && grad.defined()) *kept = kept->defined() ? *kept + grad : grad.clone();
  }
}

void visit_captured(const Hooks* hooks, OwnedVisitor& visitor) {
  if (hooks == nullptr) return;
  for (const Hook& hook : *hooks) {
    for (std::uint32_t i = 0; i < hook.captures; ++i) visitor.visit(hook.watched, Link::Captured);
  }
}

}  // namespace tare::detail
