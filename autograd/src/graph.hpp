// The graph that ops record. A node owns what it saved and the nodes and leaves before it, and nothing else: every
// reference in the graph is a plain member here, where it can be counted and released.
#pragma once

#include <span>

#include "autograd/src/tensor_impl.hpp"

namespace tare::detail {

/// How many threads the user has turned gradients off for.
inline constinit std::atomic<int> guarded_threads{0};

inline constinit const Tensor kNoTensor;

/// A borrowed tensor, for lists that need not count their owners. It may be undefined.
struct TensorRef {
  TensorRef(const Tensor& borrowed) : tensor(&borrowed) {}
  const Tensor* tensor;
};
using TensorRefs = SmallVector<TensorRef, 6>;

/// Where the gradient of a node's input goes: to one output of an earlier node, to a leaf, or nowhere.
struct Edge {
  Ref<Node> node;
  Tensor leaf;
  std::uint32_t output = 0;
  std::uint32_t leaf_reshapes = 0;

  bool defined() const { return node || leaf.defined(); }
  const Shape& sizes() const;
};

Edge edge_of(const Tensor& tensor);

/// One for each input of a node; undefined where there is none. The engine sums a broadcast gradient back to its
/// input's shape, and converts it to its dtype and device.
struct Gradients : SmallVector<Tensor, 3> {
  template <class... Each>
  Gradients(Each&&... each) requires(std::is_convertible_v<Each, Tensor>&&...) {
    (push_back(std::forward<Each>(each)), ...);
  }
};

class Backward;
class Packer;
inline constinit thread_local Packer* innermost_packer = nullptr;

/// How to get a saved tensor back from whatever a Packer kept in its place.
struct Packed {
  virtual ~Packed() = default;
  virtual Tensor unpack(const Tensor& kept) = 0;
  virtual bool was_overwritten() const { return false; }

  Array layout;  ///< The tensor's, without the storage.
  Edge history;
  Ref<Node> helper;  ///< Whatever else it owns, where a census can count it.
};

/// Parameters and buffers stay on their device in any case.
inline bool is_of_model(const Tensor& tensor) { return array_of(tensor).storage().use() == memory::Use::Parameter; }

class Node : public Tracked {
 public:
  struct Saved {
    Tensor tensor;
    std::uint32_t version = 0;
    /// If it is one of this node's outputs, which. Only its data is kept then, or it would own its own node.
    std::int32_t output = -1;
  };

  struct Output {
    Shape sizes;
    Dtype dtype;
    Device device;
    std::uint8_t stream = current_streams[device];
  };

  /// What the user attached to an output.
  struct Watcher {
    std::uint32_t output;
    std::shared_ptr<Hooks> hooks;
    std::weak_ptr<Tensor> retained_grad;
  };

  /// `size` is that of the derived class.
  Node(const char* op, const TensorRefs& operands, std::size_t size);
  ~Node() override { delist(); }

  virtual Gradients apply(const Backward& pass) = 0;

  /// Makes this node the history of `result`, as its next output.
  void attach(const Tensor& result);
  /// Takes the next slot, even for an undefined tensor. Attach an output before saving it.
  void save(const Tensor& tensor);
  void watch(Watcher watcher);
  Tensor unpack(std::size_t slot);
  /// Throws if a saved tensor was freed or overwritten.
  void check_saved() const;
  void release_saved();
  /// Its own memory, without that of the tensors that it saved.
  std::size_t host_bytes() const;

  const char* name;
  Origin origin = current_origin;
  SmallVector<Edge, 3> inputs;
  SmallVector<Saved, 4> saved;
  std::vector<std::unique_ptr<Packed>> packed;  ///< By slot, where there is one.
  SmallVector<Output, 1> outputs;
  std::vector<Watcher> watchers;
  /// Whether a backward() has passed it.
  std::atomic<bool> passed{false};
  /// Whether another thread had gradients off when it was recorded, which the user may have meant for this one.
  const bool guarded_elsewhere = guarded_threads.load(std::memory_order_relaxed) > 0 && !origin.backward;

 protected:
  void add_output(const Array& array);
  [[noreturn]] void fail_overwritten(const Tensor& tensor) const;

 private:
  bool save_packed(const Tensor& tensor, std::int32_t output);
  Packed* packed_at(std::size_t slot) const { return slot < packed.size() ? packed[slot].get() : nullptr; }
  Tensor unpacked_data(std::size_t slot);
  void destroy() noexcept override;

  bool released_ = false;
  std::uint32_t size_;
  Node* next_to_destroy_ = nullptr;
};

/// The node whose derivative this thread is running. A census tells the derivative's handles on the saved tensors
/// from the user's by how many owners they had before.
struct RunningNode {
  const Node* node;
  SmallVector<std::uint32_t, 8> owners;
  mutable Tensors unpacked;  ///< So that a derivative may ask twice.
};
inline constinit thread_local const RunningNode* running_node = nullptr;

struct Task;

/// What a derivative is given.
class Backward {
 public:
  Backward(Node& node, std::span<const Tensor> grads, std::span<Task* const> destinations)
      : node_(node), grads_(grads), destinations_(destinations) {}

  /// Of a node with several outputs, some may be undefined.
  const Tensor& grad(std::size_t output = 0) const { return grads_[output]; }
  /// The same, with zeros in place of the undefined.
  Tensors all_grads() const;
  bool needs(std::size_t input) const { return destinations_[input] != nullptr; }
  Tensor saved(std::size_t slot) const { return node_.unpack(slot); }
  /// Known only for an input that is needed.
  const Shape& input_sizes(std::size_t input = 0) const { return node_.inputs[input].sizes(); }

 private:
  Node& node_;
  std::span<const Tensor> grads_;
  std::span<Task* const> destinations_;
};

inline bool needs_grad(const Tensor& tensor) { return tensor.defined() && impl_of(tensor).requires_grad(); }

template <class... Inputs>
bool is_recorded(const Inputs&... inputs) {
  return grad_enabled && (needs_grad(inputs) || ...);
}

/// For record()'s list: the tensor if `needed`, and otherwise an empty slot.
inline TensorRef save_if(bool needed, const Tensor& tensor) { return needed ? tensor : kNoTensor; }

/// A derivative captures no tensor: backward() must be able to free all that a node holds.
template <class Derivative>
Ref<Node> make_node(const char* name, const TensorRefs& inputs, Derivative derivative) {
  struct Recorded final : Node {
    Recorded(const char* op, const TensorRefs& operands, Derivative&& formula)
        : Node(op, operands, sizeof(Recorded)), differentiate(std::move(formula)) {}
    Gradients apply(const Backward& pass) override { return differentiate(pass); }
    Derivative differentiate;
  };
  return Ref<Node>::adopt(new Recorded(name, inputs, std::move(derivative)));
}

/// Gives `result` its history. Save what PyTorch's op saves, needed or not, so that lifetimes match.
template <class Derivative>
void record(const char* name, const Tensor& result, const TensorRefs& inputs, const TensorRefs& saved,
            Derivative derivative) {
  const Ref<Node> node = make_node(name, inputs, std::move(derivative));
  node->attach(result);
  for (const TensorRef& one : saved) node->save(*one.tensor);
}

}  // namespace tare::detail
