#include "autograd/src/graph.hpp"

#include <tare/autograd/factories.hpp>
#include <tare/autograd/grad_mode.hpp>
#include <tare/autograd/saving.hpp>

#include "autograd/src/aliasing.hpp"
#include "memory/src/fail.hpp"
#include "tensor/src/copy.hpp"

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
  const std::int32_t output = impl.grad_fn.get() == this ? static_cast<std::int32_t>(impl.output) : -1;
  if (innermost_packer != nullptr && save_packed(tensor, output)) return;
  Tensor kept = output >= 0 ? alias_of(impl) : tensor;
  const CensusLock lock;
  saved.emplace_back(std::move(kept), impl.version(), output);
}

bool Node::save_packed(const Tensor& tensor, std::int32_t output) {
  Tensor kept = alias_of(impl_of(tensor));
  std::unique_ptr<Packed> way_back = innermost_packer->pack(kept);
  if (!way_back) return false;
  way_back->layout = array_of(tensor).with_storage({});
  if (output < 0) way_back->history = edge_of(tensor);
  const CensusLock lock;
  packed.resize(saved.size() + 1);
  saved.emplace_back(std::move(kept), 0U, output);
  packed.back() = std::move(way_back);
  return true;
}

void Node::watch(Watcher watcher) {
  const CensusLock lock;
  watchers.push_back(std::move(watcher));
}

Tensor Node::unpacked_data(std::size_t slot) {
  Tensors own;
  Tensors& known = running_node != nullptr && running_node->node == this ? running_node->unpacked : own;
  known.resize(saved.size());
  if (known[slot].defined()) return known[slot];
  const Array& layout = packed[slot]->layout;
  const Tensor data = packed[slot]->unpack(saved[slot].tensor);
  if (data.sizes() != layout.sizes() || data.dtype() != layout.dtype() || data.device() != layout.device()) {
    fail("it saved a {} {} tensor on {}, but got back {} {} on {}; a hook or a checkpoint must keep all three",
         layout.sizes(), layout.dtype(), layout.device(), data.sizes(), data.dtype(), data.device());
  }
  if (!layout.is_dense() || array_of(data).has_layout_of(layout)) return known[slot] = alias_of(impl_of(data));
  // Some derivatives count on the layout of their own results.
  Array arranged(layout.sizes(), layout.strides(), layout.dtype(), layout.device());
  compute::copy_into(arranged, array_of(data));
  return known[slot] = wrap_unchecked(std::move(arranged));
}

Tensor Node::unpack(std::size_t slot) {
  if (released_) check_saved();
  const std::int32_t output = saved[slot].output;
  const Packed* const way_back = packed_at(slot);
  Tensor data = way_back != nullptr ? unpacked_data(slot) : saved[slot].tensor;
  if (!grad_enabled || (output < 0 && (way_back == nullptr || !way_back->history.defined()))) return data;
  Tensor result = alias_of(impl_of(data));
  if (output >= 0 || way_back->history.node) {
    impl_of(result).grad_fn = output >= 0 ? Ref<Node>::share(this) : way_back->history.node;
    impl_of(result).output = output >= 0 ? output : way_back->history.output;
  } else {
    record("unpack", result, {way_back->history.leaf}, {},
           [](const Backward& pass) -> Gradients { return pass.grad(); });
  }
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
  for (std::size_t slot = 0; slot < saved.size(); ++slot) {
    const Saved& one = saved[slot];
    const Packed* const way_back = packed_at(slot);
    if (way_back != nullptr ? way_back->was_overwritten()
                            : one.tensor.defined() && impl_of(one.tensor).version() != one.version)
      fail_overwritten(one.tensor);
  }
}

void Node::fail_overwritten(const Tensor& tensor) const {
  const Array& array = array_of(tensor);
  fail(
      "a {} {} tensor that {} saved for backward was overwritten by {}; use the op that makes a new tensor there, "
      "or clone() first",
      array.sizes(), array.dtype(), origin, array.storage().last_writer());
}

void Node::release_saved() {
  if (!packed.empty()) {
    released_ = true;
    replace_tracked(packed, {});
  }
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
