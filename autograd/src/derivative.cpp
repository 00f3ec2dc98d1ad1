#include "autograd/internal/derivative.hpp"

namespace tare::detail {
namespace {

/// Makes one stream wait for the other, and tells the allocator that the gradients are now used there.
void hand_over(std::span<const Tensor> grads, const Stream& from, const Stream& to) {
  to.wait_stream(from);
  for (const Tensor& grad : grads) {
    if (grad.defined() && grad.device() == to.device()) grad.record_stream(to);
  }
}

}  // namespace

Gradients run_derivative(Node& node, std::span<Tensor> grads, std::span<Task* const> destinations) {
  node.check_saved();
  RunningNode running(node);
  for (const Node::Saved& one : node.saved)
    running.owners.push_back(one.tensor.defined() ? impl_of(one.tensor).owners() : 0);

  const Backward pass(node, grads, destinations);
  const Node::Output& output = node.outputs[0];
  if (output.stream == current_stream_id(output.device)) return node.apply(pass);

  const Stream current = current_stream(output.device);
  const Stream own = StreamAccess::stream(output.device, output.stream);
  hand_over(grads, current, own);
  const StreamGuard guard(own);
  Gradients gradients = node.apply(pass);
  hand_over({gradients.data(), gradients.size()}, own, current);
  return gradients;
}

}  // namespace tare::detail
