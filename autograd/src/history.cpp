// What a Tensor says about its history, and the ways to cut or watch it.
#include <algorithm>

#include <tare/autograd/grad.hpp>

#include "autograd/internal/graph.hpp"
#include "base/internal/fail.hpp"

namespace tare {

using namespace detail;

namespace {

Edge watched_edge(const Tensor& tensor) {
  impl_of(tensor);
  Edge edge = edge_of(tensor);
  if (!edge.defined()) fail("the tensor requires no gradient, so none will reach it; call requires_grad_() first");
  return edge;
}

}  // namespace

bool GradMode::is_enabled() { return grad_enabled(); }
void GradMode::set_enabled(bool enabled) { set_grad_enabled(enabled); }

const Node& GradFn::node() const {
  if (!node_) fail("this tensor is a leaf, so its grad_fn() is null; test it before use");
  return *node_;
}

std::string GradFn::name() const { return node().name; }
Origin GradFn::origin() const { return node().origin; }

bool Tensor::requires_grad() const { return needs_grad(*this); }

Tensor& Tensor::requires_grad_(bool wanted, CallSite site) const {
  const OpScope scope("requires_grad_", site);
  if (wanted) require_floating(array_of(*this), "tensor that is to have a gradient");
  if (is_leaf()) {
    if (wanted) array_of(*this).storage().note_use(memory::Use::Parameter);
    replace_tracked(impl_of(*this).wants_grad, wanted);
  } else if (!wanted) {
    fail("the tensor was made by {}, and only a leaf can stop requiring a gradient; use detach()", origin());
  }
  return unconst(*this);
}

GradFn Tensor::grad_fn() const { return GradFn(edge_of(*this).node); }

Tensor& Tensor::mutable_grad() const {
  TensorImpl& impl = impl_of(*this);
  return impl.retained_grad ? *impl.retained_grad : impl.grad;
}

void Tensor::retain_grad(CallSite site) const {
  const OpScope scope("retain_grad", site);
  const Edge edge = watched_edge(*this);
  TensorImpl& impl = impl_of(*this);
  if (!edge.node || impl.retained_grad) return;
  replace_tracked(impl.retained_grad, std::make_shared<Tensor>(impl.grad));
  impl.grad.reset();
  edge.node->watch({edge.output, nullptr, impl.retained_grad});
}

unsigned Tensor::add_hook(const std::function<Tensor(const Tensor&)>& hook, CallSite site) const {
  const OpScope scope("register_hook", site);
  const Edge edge = watched_edge(*this);
  TensorImpl& impl = impl_of(*this);
  if (!impl.hooks) {
    replace_tracked(impl.hooks, std::make_shared<Hooks>());
    if (edge.node) edge.node->watch({edge.output, impl.hooks, {}});
  }
  // Nothing can look into a closure, but copying it shows whether it holds this tensor.
  const std::uint32_t owners = impl.owners();
  Hook added{std::make_shared<std::function<Tensor(const Tensor&)>>(hook), current_origin, 0, &impl};
  added.captures = std::max(impl.owners(), owners) - owners;
  const CensusLock lock;
  impl.hooks->push_back(std::move(added));
  return static_cast<unsigned>(impl.hooks->size() - 1);
}

void Tensor::remove_hook(unsigned number, CallSite site) const {
  const OpScope scope("remove_hook", site);
  const std::shared_ptr<Hooks> hooks = impl_of(*this).hooks;
  if (!hooks || number >= hooks->size()) fail("the tensor has no hook {}; pass what register_hook returned", number);
  replace_tracked((*hooks)[number], {});
}

void Tensor::backward(const Tensor& gradient, std::optional<bool> retain_graph, bool create_graph,
                      const Tensors& inputs, CallSite site) const {
  // Opened here already, so that a stepper does not see the lists' temporary handles before or after the call.
  const OpScope scope("backward", site);
  autograd::backward({*this}, {gradient}, retain_graph, create_graph, inputs, site);
}

Tensor Tensor::detach(CallSite site) const {
  const OpScope scope("detach", site);
  return alias_of(impl_of(*this));
}

Tensor& Tensor::detach_(CallSite site) const {
  const OpScope scope("detach_", site);
  if (is_view()) fail("a view cannot be detached in place; write x = x.detach()");
  TensorImpl& impl = impl_of(*this);
  if (impl.retained_grad) impl.grad = *impl.retained_grad;
  replace_tracked(impl.retained_grad, nullptr);
  if (impl.grad_fn) replace_tracked(impl.hooks, nullptr);
  replace_tracked(impl.wants_grad, false);
  impl.grad_fn = {};
  return unconst(*this);
}

Tensor Tensor::data(CallSite site) const {
  const OpScope scope("data", site);
  Tensor result = detach();
  impl_of(result).own_version = std::make_shared<std::atomic<std::uint32_t>>(0);
  return result;
}

void Tensor::set_data(const Tensor& other, CallSite site) const {
  const OpScope scope("set_data", site);
  if (!is_leaf()) fail("the tensor was made by {}, and only a leaf can be given new data; detach() it", origin());
  if (requires_grad()) require_floating(array_of(other), "new data of a tensor that requires a gradient");
  TensorImpl& impl = impl_of(*this);
  Array data = array_of(other);
  // The graphs that saved this tensor may use the new data, as in PyTorch, unless their kernels expect another shape.
  const bool reshaped = data.sizes() != impl.array.sizes();
  const std::uint32_t version = impl.version() + (reshaped ? 1 : 0);
  if (reshaped) {
    ++impl.shape_changes;
    data.storage().note_write(/*counted=*/false);
  }
  impl.own_version.reset();
  impl.version_offset = version - data.storage().version();
  data.storage().note_use(impl.array.storage().use());
  replace_tracked(impl.array, std::move(data));
  impl.base.reset();
}

}  // namespace tare
