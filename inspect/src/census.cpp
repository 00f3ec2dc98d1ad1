#include "inspect/src/census.hpp"

#include <algorithm>

namespace tare::detail {

Census::Census()
    : objects_(Tracked::all(lock_)), types_(size(), Tracked::Type::Node), held_by_(size(), HeldBy::Nobody) {
  Column<std::int32_t> handles(size());
  starts_.reserve(size() + 1);
  edges_.reserve(std::size_t{2} * size());
  for (Index i = 0; i < size(); ++i) {
    fetch(i + kAhead);
    types_[i] = object(i).type();
    handles[i] = static_cast<std::int32_t>(object(i).owners());
    // The tape's share in a storage that others own too keeps nothing alive: it would be let go for room.
    if (storage(i) != nullptr && storage(i)->is_kept_by_tape && handles[i] > 1) --handles[i];
    starts_.push_back(edges_.size());
    add_edges(i);
  }
  starts_.push_back(edges_.size());
  for (const Index owned : edges_) --handles[owned];
  for (Index i = 0; i < size(); ++i) {
    if (handles[i] > 0) held_by_[i] = belongs_to_running_op(i, handles[i]) ? HeldBy::RunningOp : HeldBy::User;
  }
}

void Census::add_edges(Index i) {
  const auto add = [&](const Tracked* owned) {
    if (owned != nullptr) edges_.push_back(owned->census_index());
  };
  if (const TensorImpl* impl = tensor(i)) {
    add(&impl->array.storage());
    add(impl->grad_fn.peek());
    add(TensorImpl::peek(impl->base));
    add(TensorImpl::peek(impl->grad));
    if (impl->retained_grad) add(TensorImpl::peek(*impl->retained_grad));
  } else if (const Node* owner = node(i)) {
    for (const Node::Saved& one : owner->saved) add(TensorImpl::peek(one.tensor));
    for (const auto& packed : owner->packed) {
      if (!packed) continue;
      add(packed->history.node.get());
      add(TensorImpl::peek(packed->history.leaf));
      add(packed->helper.get());
    }
    for (const Edge& edge : owner->inputs) {
      add(edge.node.get());
      add(TensorImpl::peek(edge.leaf));
    }
  } else if (const Keeper* optimizer = keeper(i)) {
    for (const Tensor* handle : optimizer->handles()) add(TensorImpl::peek(*handle));
  }
  for_each_hook(i, [&](const Hook& hook) {
    for (std::uint32_t k = 0; k < hook.captures; ++k) add(hook.watched);
  });
}

bool Census::belongs_to_running_op(Index i, std::int64_t handles) const {
  if (storage(i) != nullptr) return true;
  if (running_call == 0 || keeper(i) != nullptr) return false;
  // Older objects on which an op takes handles: backward() on nodes, an optimizer on gradients and its state, and a
  // derivative on what was saved for it.
  if (object(i).call() == running_call || node(i) != nullptr) return true;
  const TensorImpl& impl = *tensor(i);
  const memory::Use use = impl.array.storage().use();
  if ((use == memory::Use::Gradient || use == memory::Use::OptimizerState) && handles < impl.owners()) return true;
  for (std::size_t slot = 0; running_node != nullptr && slot < running_node->owners.size(); ++slot) {
    if (TensorImpl::peek(running_node->node->saved[slot].tensor) != &impl) continue;
    std::int64_t taken = std::int64_t{impl.owners()} - running_node->owners[slot];
    for (Index newer = i + 1; newer < size(); ++newer) {
      if (object(newer).call() == running_call) taken -= std::count(owned_by(newer).begin(), owned_by(newer).end(), i);
    }
    return handles <= taken;
  }
  return false;
}

}  // namespace tare::detail
