#include "autograd/src/graph.hpp"

#include <tare/autograd/factories.hpp>
#include <tare/autograd/grad_mode.hpp>

#include "autograd/src/aliasing.hpp"
#include "memory/src/fail.hpp"

namespace tare {

bool GradMode::is_enabled() { return detail::grad_enabled; }

void GradMode::set_enabled(bool enabled) {
  // The library's own guards are all inside ops.
  if (detail::running_call == 0 && enabled != detail::grad_enabled) detail::guarded_threads += enabled ? -1 : 1;
  detail::grad_enabled = enabled;
}

const detail::Node& GradFn::node() const {
  if (!node_) detail::fail("this tensor is a leaf, so its grad_fn() is null; test it before use");
  return *node_;
}

std::string GradFn::name() const { return node().name; }
Origin GradFn::origin() const { return node().origin; }

namespace detail {

const Shape& Edge::sizes() const { return node ? node->outputs[output].sizes : array_of(leaf).sizes(); }

Edge edge_of(const Tensor& tensor) {
  if (!tensor.defined()) return {};
  TensorImpl& impl = impl_of(tensor);
  if (impl.base.defined()) refresh_view(tensor);
  if (impl.grad_fn) return {impl.grad_fn, {}, impl.output};
  return {{}, impl.wants_grad ? tensor : Tensor(), 0, impl.reshapes};
}

Node::Node(const char* op, const TensorRefs& operands, std::size_t size) : Tracked(Type::Node), name(op), size_(size) {
  for (const TensorRef& operand : operands) inputs.push_back(edge_of(*operand.tensor));
  enlist();
}

std::size_t Node::host_bytes() const {
  return size_ + inputs.heap_bytes() + saved.heap_bytes() + outputs.heap_bytes() +
         watchers.capacity() * sizeof(Watcher);
}

// Deleting a node releases those before it, to any depth. So they queue up here and are deleted by one loop.
void Node::destroy() noexcept {
  static constinit thread_local Node* queue = nullptr;
  static constinit thread_local bool draining = false;
  next_to_destroy_ = std::exchange(queue, this);
  if (std::exchange(draining, true)) return;
  while (queue != nullptr) delete std::exchange(queue, queue->next_to_destroy_);
  draining = false;
}

void Node::add_output(const Array& array) {
  const CensusLock lock;
  outputs.emplace_back(array.sizes(), array.dtype(), array.device());
}

void Node::attach(const Tensor& result) {
  TensorImpl& impl = impl_of(result);
  const auto output = static_cast<std::uint32_t>(outputs.size());
  add_output(impl.array);
  if (!is_floating_point(impl.array.dtype())) return;
  // After an in-place op, hooks stay with the old value, and a retained gradient follows the new one.
  if (impl.hooks) replace_tracked(impl.hooks, nullptr);
  if (impl.retained_grad) {
    replace_tracked(impl.retained_grad, std::make_shared<Tensor>(*impl.retained_grad));
    watch({output, nullptr, impl.retained_grad});
  }
  impl.grad_fn = Ref<Node>::share(this);
  impl.output = output;
}

void Node::save(const Tensor& tensor) {
  if (!tensor.defined()) {
    const CensusLock lock;
    return saved.emplace_back();
  }
  const TensorImpl& impl = impl_of(tensor);
  impl.array.storage().note_use(memory::Use::Activation);
  const bool is_output = impl.grad_fn.get() == this;
  Tensor kept = is_output ? alias_of(impl) : tensor;
  const CensusLock lock;
  saved.emplace_back(std::move(kept), impl.version(), is_output ? static_cast<std::int32_t>(impl.output) : -1);
}

void Node::watch(Watcher watcher) {
  const CensusLock lock;
  watchers.push_back(std::move(watcher));
}

Tensor Node::unpack(std::size_t slot) {
  if (released_) check_saved();
  const Saved& one = saved[slot];
  if (one.output < 0 || !grad_enabled) return one.tensor;
  Tensor result = alias_of(impl_of(one.tensor));
  impl_of(result).grad_fn = Ref<Node>::share(this);
  impl_of(result).output = one.output;
  return result;
}

void Node::check_saved() const {
  if (released_) {
    fail(
        "the tensors that {} saved were freed by an earlier backward(); detach() what is carried from one step to the "
        "next, or pass retain_graph = true to the first backward() if you mean to use its graph twice",
        origin);
  }
  for (const Edge& edge : inputs) {
    if (!edge.leaf.defined() || impl_of(edge.leaf).reshapes == edge.leaf_reshapes) continue;
    fail("set_data gave an input of {} the new shape {}; run the forward again", origin, edge.sizes());
  }
  for (const Saved& one : saved) {
    if (!one.tensor.defined() || impl_of(one.tensor).version() == one.version) continue;
    const Array& array = array_of(one.tensor);
    fail(
        "a {} {} tensor that {} saved for backward was overwritten by {}; use the op that makes a new tensor there, "
        "or clone() first",
        array.sizes(), array.dtype(), origin, array.storage().last_writer());
  }
}

void Node::release_saved() {
  // A node that saved nothing can be passed any number of times.
  for (Saved& one : saved) {
    released_ = released_ || one.tensor.defined();
    one.tensor.reset();
  }
}

Tensors Backward::all_grads() const {
  Tensors grads(grads_.begin(), grads_.end());
  for (std::size_t i = 0; i < grads.size(); ++i) {
    const Node::Output& output = node_.outputs[i];
    if (!grads[i].defined()) grads[i] = zeros(output.sizes, dtype(output.dtype).device(output.device));
  }
  return grads;
}

}  // namespace detail
}  // namespace tare
