// Running one node's derivative.
#pragma once

#include <span>

#include "autograd/internal/graph.hpp"

namespace tare::detail {

/// The node whose derivative this thread is running. A census tells the derivative's handles on the saved tensors
/// from the user's by how many owners they had before.
struct RunningNode {
  explicit RunningNode(const Node& running) : node(&running), outer(std::exchange(current, this)) {}
  ~RunningNode() { current = outer; }
  static constinit inline thread_local const RunningNode* current = nullptr;

  const Node* node;
  const RunningNode* outer;
  SmallVector<std::uint32_t, 8> owners;
  mutable Tensors unpacked;  ///< So that a derivative may ask twice for a tensor that was packed.
};

/// Checks what the node saved, and calls its apply() on the stream that its op ran on.
Gradients run_derivative(Node& node, std::span<Tensor> grads, std::span<Task* const> destinations);

}  // namespace tare::detail
