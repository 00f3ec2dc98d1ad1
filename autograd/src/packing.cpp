#include "autograd/internal/packing.hpp"

#include "autograd/internal/derivative.hpp"
#include "base/internal/fail.hpp"
#include "tensor/internal/copy.hpp"

namespace tare::detail {
namespace {

/// The data that was saved, with no history.
Tensor unpack_data(Packed& packed, const Tensor& kept) {
  const Array& layout = packed.layout;
  const Tensor data = packed.unpack(kept);
  if (data.sizes() != layout.sizes() || data.dtype() != layout.dtype() || data.device() != layout.device()) {
    fail("it saved a {} {} tensor on {}, but got back {} {} on {}; a hook or a checkpoint must keep all three",
         layout.sizes(), layout.dtype(), layout.device(), data.sizes(), data.dtype(), data.device());
  }
  if (!layout.is_dense() || array_of(data).has_layout_of(layout)) return alias_of(impl_of(data));
  // Some derivatives count on the layout of their own results.
  Array arranged(layout.sizes(), layout.strides(), layout.dtype(), layout.device());
  compute::copy_into(arranged, array_of(data));
  return wrap_unchecked(std::move(arranged));
}

}  // namespace

bool Node::save_packed(const Tensor& tensor, std::int32_t output) {
  const std::shared_ptr<const Packer> packer = thread_state().packer;
  Tensor kept = alias_of(impl_of(tensor));
  std::shared_ptr<Packed> result = packer->pack(kept);
  if (!result) return false;
  result->layout = array_of(tensor).with_storage({});
  if (output < 0) result->history = edge_of(tensor);
  const CensusLock lock;
  packed.resize(saved.size() + 1);
  saved.emplace_back(std::move(kept), 0U, output);
  packed.back() = std::move(result);
  return true;
}

Tensor Node::unpack_packed(std::size_t slot) {
  Tensors own;
  Tensors& known =
      RunningNode::current != nullptr && RunningNode::current->node == this ? RunningNode::current->unpacked : own;
  known.resize(saved.size());
  if (!known[slot].defined()) known[slot] = unpack_data(*packed[slot], saved[slot].tensor);

  const Edge& history = packed[slot]->history;
  if (!grad_enabled() || !history.defined()) return known[slot];
  Tensor result = alias_of(impl_of(known[slot]));
  if (history.node) {
    impl_of(result).grad_fn = history.node;
    impl_of(result).output = history.output;
  } else {
    record("unpack", result, {history.leaf}, {}, [](const Backward& pass) -> Gradients { return pass.grad(); });
  }
  return result;
}

}  // namespace tare::detail
