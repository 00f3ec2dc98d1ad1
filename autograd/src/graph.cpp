// To see how a graph holds memory and frees it, read save(), release_saved() and destroy().
#include "autograd/internal/graph.hpp"

#include "autograd/internal/aliasing.hpp"
#include "autograd/internal/packing.hpp"
#include "base/internal/fail.hpp"

namespace tare::detail {

// These two list all that a tensor and a node own, for explain().

void TensorImpl::visit_owned(OwnedVisitor& visitor) const {
  visitor.visit(&array.storage(), Link::Storage);
  visitor.visit(grad_fn.peek(), Link::GradFn);
  visitor.visit(peek(base), Link::Base);
  visitor.visit(peek(grad), Link::Grad);
  if (retained_grad) visitor.visit(peek(*retained_grad), Link::Grad);
  // If it has a node, the hooks count as the node's.
  if (grad_fn.peek() == nullptr) visit_captured(hooks.get(), visitor);
}

void Node::visit_owned(OwnedVisitor& visitor) const {
  const auto visit_edge = [&](const Edge& edge) {
    visitor.visit(edge.node.get(), Link::Input);
    visitor.visit(TensorImpl::peek(edge.leaf), Link::Leaf);
  };
  for (const Edge& edge : inputs) visit_edge(edge);
  for (const Saved& one : saved) visitor.visit(TensorImpl::peek(one.tensor), Link::Saved);
  for (const auto& one : packed) {
    if (!one) continue;
    visitor.visit(one->history.node.get(), Link::Packed);
    visitor.visit(TensorImpl::peek(one->history.leaf), Link::Packed);
    visitor.visit(one->helper.get(), Link::Packed);
  }
  for (const Watcher& watcher : watchers) visit_captured(watcher.hooks.get(), visitor);
}

// Recording. A census may be reading a node from another thread, so its lists change only under a CensusLock.

const Shape& Edge::sizes() const { return node ? node->outputs[output].sizes : array_of(leaf).sizes(); }

Edge edge_of(const Tensor& tensor) {
  if (!tensor.defined()) return {};
  const TensorImpl& impl = impl_of(tensor);
  if (impl.base.defined()) refresh_view(tensor);
  if (impl.grad_fn) return {.node = impl.grad_fn, .leaf = {}, .output = impl.output};
  if (impl.wants_grad) return {.node = {}, .leaf = tensor, .leaf_shape_changes = impl.shape_changes};
  return {};
}

Node::Node(const char* op, const BorrowedTensors& operands, std::size_t size)
    : Tracked(Type::Node), name(op), size_(size) {
  for (const BorrowedTensor& operand : operands) inputs.push_back(edge_of(*operand.tensor));
  enlist();
}

void Node::add_output(const Array& array) {
  const CensusLock lock;
  outputs.emplace_back(array.sizes(), array.dtype(), array.device());
}

void Node::attach(const Tensor& result) {
  TensorImpl& impl = impl_of(result);
  const auto output = static_cast<std::uint32_t>(outputs.size());
  add_output(impl.array);
  if (!is_floating_point(impl.array.dtype())) return;  // Integers have no gradients.

  // Only the result of an in-place op can have these already. Its hooks stay with the old value, and its retained
  // gradient follows the new one.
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
  const bool is_own_output = impl.grad_fn.get() == this;
  const std::int32_t output = is_own_output ? static_cast<std::int32_t>(impl.output) : -1;
  if (thread_state().packer && save_packed(tensor, output)) return;

  // An output owns this node. If the node owned the output in turn, neither could ever be freed.
  Tensor kept = is_own_output ? alias_of(impl) : tensor;
  const CensusLock lock;
  saved.emplace_back(std::move(kept), impl.version(), output);
}

void Node::watch(Watcher watcher) {
  const CensusLock lock;
  watchers.push_back(std::move(watcher));
}

// Using what was saved, and letting go of it

Tensor Node::unpack(std::size_t slot) {
  if (released_) check_saved();
  Tensor data = is_packed(slot) ? unpack_packed(slot) : saved[slot].tensor;
  if (saved[slot].output < 0 || !grad_enabled()) return data;

  // With create_graph the derivative is recorded too, so a saved output needs its grad_fn back.
  Tensor result = alias_of(impl_of(data));
  impl_of(result).grad_fn = Ref<Node>::share(this);
  impl_of(result).output = saved[slot].output;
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
    if (!edge.leaf.defined() || impl_of(edge.leaf).shape_changes == edge.leaf_shape_changes) continue;
    fail("set_data gave an input of {} the new shape {}; run the forward again", origin, edge.sizes());
  }
  for (std::size_t slot = 0; slot < saved.size(); ++slot) {
    const Tensor& tensor = saved[slot].tensor;
    const bool was_overwritten = is_packed(slot) ? packed[slot]->was_overwritten()
                                                 : tensor.defined() && impl_of(tensor).version() != saved[slot].version;
    if (was_overwritten) fail_overwritten(tensor);
  }
}

void Node::fail_overwritten(const Tensor& tensor) const {
  const Array& array = array_of(tensor);
  fail(
      "a {} {} tensor that {} saved for backward was overwritten by {}; use the op that makes a new tensor there, "
      "or clone() first",
      array.sizes(), array.dtype(), origin, array.storage().last_writer());
}

/// This is where backward() frees the activations. A node that saved nothing can be run any number of times.
void Node::release_saved() {
  if (!packed.empty()) {
    released_ = true;
    replace_tracked(packed, {});
  }
  for (Saved& one : saved) {
    if (one.tensor.defined()) released_ = true;
    one.tensor.reset();
  }
}

Tensors Backward::all_grads(bool expanded) const {
  Tensors grads(grads_.begin(), grads_.end());
  for (std::size_t i = 0; i < grads.size(); ++i) {
    const Node::Output& output = node_.outputs[i];
    if (grads[i].defined()) continue;
    const TensorOptions options = dtype(output.dtype).device(output.device);
    grads[i] = expanded ? zeros({}, options).expand(output.sizes) : zeros(output.sizes, options);
  }
  return grads;
}

// The end of a node

Node::~Node() { delist(); }

/// Deleting a node releases the nodes before it, and those release theirs. Done by recursion, a long graph would
/// overflow the stack. So a node that dies meanwhile only joins a queue, and the outermost call deletes them all.
void Node::destroy() noexcept {
  static constinit thread_local Node* queue = nullptr;
  static constinit thread_local bool is_deleting = false;
  next_to_destroy_ = queue;
  queue = this;
  if (is_deleting) return;

  is_deleting = true;
  while (queue != nullptr) {
    Node* const node = queue;
    queue = node->next_to_destroy_;
    delete node;
  }
  is_deleting = false;
}

std::size_t Node::host_bytes() const {
  return size_ + inputs.heap_bytes() + saved.heap_bytes() + outputs.heap_bytes() +
         watchers.capacity() * sizeof(Watcher);
}

}  // namespace tare::detail
