// The graph that ops record, and the reason why it holds memory.
//
// To work out its inputs' gradients later, an op leaves a Node behind, with the tensors that its derivative will need.
// After `y = tanh(x * w)`, where only w requires a gradient, the arrows of ownership are these:
//
//   y --grad_fn--> tanh --input--> mul --leaf--> w
//                   |               |
//                 saved           saved
//                   v               v
//               y's data            x
//
// The arrows run against the flow of the data, from the result back to the leaves. For as long as y lives, all of this
// does. backward() releases what was saved, but the nodes and the leaves stay until y goes.
//
// Every reference in the graph is a plain member of Node, where it can be counted and released.
#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <type_traits>
#include <vector>

#include <tare/autograd/factories.hpp>
#include <tare/autograd/grad_mode.hpp>

#include "autograd/internal/tensor_impl.hpp"

namespace tare::detail {

inline constinit const Tensor kNoTensor;

/// A borrowed tensor, for lists that need not count their owners. It may be undefined.
struct BorrowedTensor {
  BorrowedTensor(const Tensor& borrowed) : tensor(&borrowed) {}
  const Tensor* tensor;
};
using BorrowedTensors = SmallVector<BorrowedTensor, 6>;

/// Where the gradient of one input of a node goes: to an earlier node, to a leaf, or nowhere if it needs none.
/// An edge to a node does not own the input itself, so the input's data is freed unless the node saved it.
struct Edge {
  Ref<Node> node;
  Tensor leaf;
  std::uint32_t output = 0;              ///< Which of that node's outputs the input was.
  std::uint32_t leaf_shape_changes = 0;  ///< To notice a leaf that set_data has given another shape since.

  bool defined() const { return node || leaf.defined(); }
  const Shape& sizes() const;
};

Edge edge_of(const Tensor& tensor);

/// What a derivative returns: a gradient for each input of its node, undefined where none is needed. The engine sums a
/// broadcast gradient back to its input's shape, and converts it to the input's dtype and device.
struct Gradients : SmallVector<Tensor, 3> {
  template <class... Each>
  Gradients(Each&&... each) requires(std::is_convertible_v<Each, Tensor>&&...) {
    (push_back(std::forward<Each>(each)), ...);
  }
};

class Backward;
struct Packed;

/// The record of one run of an op.
class Node : public Tracked {
 public:
  struct Saved {
    Tensor tensor;
    std::uint32_t version = 0;  ///< The tensor's version when it was saved.
    /// Its index among this node's outputs, or -1. Of an output only the data is kept, or it would own its own node.
    std::int32_t output = -1;
  };

  /// What the gradient of an output must be like. The node does not own its outputs.
  struct Output {
    Shape sizes;
    Dtype dtype;
    Device device;
    std::uint8_t stream = current_stream_id(device);
  };

  /// `size` is that of the derived class, for host_bytes().
  Node(const char* op, const BorrowedTensors& operands, std::size_t size);
  ~Node() override;

  /// The op's derivative.
  virtual Gradients apply(const Backward& pass) = 0;

  /// Makes this node the grad_fn of `result`, which becomes its next output.
  void attach(const Tensor& result);
  /// Keeps the tensor in the next slot, even if it is undefined. An output must be attached before it is saved.
  void save(const Tensor& tensor);
  /// The tensor that was saved in that slot.
  Tensor unpack(std::size_t slot);
  /// Throws if a saved tensor has been released or overwritten.
  void check_saved() const;
  void release_saved();
  void watch(Watcher watcher);
  /// Its own memory, without that of the tensors that it saved.
  std::size_t host_bytes() const;

  // What it owns.
  SmallVector<Edge, 3> inputs;
  SmallVector<Saved, 4> saved;
  std::vector<std::shared_ptr<Packed>> packed;  ///< What saved-tensor hooks kept instead. Usually empty.
  std::vector<Watcher> watchers;                ///< The user's hooks on its outputs.
  void visit_owned(OwnedVisitor& visitor) const override;

  const char* name;
  Origin origin = current_origin;
  SmallVector<Output, 1> outputs;
  std::atomic<bool> has_run{false};  ///< Whether a backward() has been through it.

 protected:
  void add_output(const Array& array);
  [[noreturn]] void fail_overwritten(const Tensor& tensor) const;

 private:
  void destroy() noexcept override;

  // These are in packing.cpp.
  bool save_packed(const Tensor& tensor, std::int32_t output);
  Tensor unpack_packed(std::size_t slot);
  bool is_packed(std::size_t slot) const { return slot < packed.size() && packed[slot]; }

  bool released_ = false;
  std::uint32_t size_;
  Node* next_to_destroy_ = nullptr;
};

struct Task;

/// What a derivative is given.
class Backward {
 public:
  Backward(Node& node, std::span<Tensor> grads, std::span<Task* const> destinations)
      : node_(node), grads_(grads), destinations_(destinations) {}

  /// The gradient of an output. If the node has several, some may be undefined.
  const Tensor& grad(std::size_t output = 0) const { return grads_[output]; }
  /// Takes it over, so that it can be freed before the derivative returns.
  Tensor take_grad() const { return std::move(grads_[0]); }
  /// All of them, with zeros in place of the undefined. Zeros that are only read can be one `expanded` number.
  Tensors all_grads(bool expanded = false) const;
  /// Whether this backward() has any use for the gradient of that input.
  bool needs(std::size_t input) const { return destinations_[input] != nullptr; }
  Tensor saved(std::size_t slot) const { return node_.unpack(slot); }
  /// The shape of an input. Call it only if needs(input).
  const Shape& input_sizes(std::size_t input = 0) const { return node_.inputs[input].sizes(); }

 private:
  Node& node_;
  std::span<Tensor> grads_;
  std::span<Task* const> destinations_;
};

inline bool needs_grad(const Tensor& tensor) { return tensor.defined() && impl_of(tensor).requires_grad(); }

/// Whether an op on these inputs must leave a node. Under a NoGradGuard none does, and so nothing is saved.
template <class... Inputs>
bool is_recorded(const Inputs&... inputs) {
  return grad_enabled() && (needs_grad(inputs) || ...);
}

/// For record()'s list of tensors to save: the tensor if it is `needed`, and otherwise an empty slot.
inline BorrowedTensor save_if(bool needed, const Tensor& tensor) { return needed ? tensor : kNoTensor; }

/// A node whose apply() calls `derivative`. That must capture no tensor, or backward() could not release it.
template <class Derivative>
Ref<Node> make_node(const char* name, const BorrowedTensors& inputs, Derivative derivative) {
  struct Recorded final : Node {
    Recorded(const char* op, const BorrowedTensors& operands, Derivative&& formula)
        : Node(op, operands, sizeof(Recorded)), differentiate(std::move(formula)) {}
    Gradients apply(const Backward& pass) override { return differentiate(pass); }
    Derivative differentiate;
  };
  return Ref<Node>::adopt(new Recorded(name, inputs, std::move(derivative)));
}

/// Gives `result` its grad_fn. Each op saves the same tensors as in PyTorch, so that their lifetimes match.
template <class Derivative>
void record(const char* name, const Tensor& result, const BorrowedTensors& inputs, const BorrowedTensors& saved,
            Derivative derivative) {
  const Ref<Node> node = make_node(name, inputs, std::move(derivative));
  node->attach(result);
  for (const BorrowedTensor& one : saved) node->save(*one.tensor);
}

}  // namespace tare::detail
