#pragma once

#include <memory>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include <tare/autograd/tensor.hpp>

namespace tare {

namespace detail {

struct ModuleState;
class Layer;

/// What add_parameter returns. It converts to no plain Tensor, which a clone would go on sharing.
struct StoreThisInAnNnParameter {
  Tensor tensor;
};

/// While one exists, copying a Module or a Parameter on this thread makes a deep copy. That is how clone() reaches
/// the members of a struct that it knows nothing about.
class CloneScope {
 public:
  explicit CloneScope(CallSite site);
  CloneScope(const CloneScope&) = delete;
  CloneScope& operator=(const CloneScope&) = delete;
  ~CloneScope();

  struct Copies;

 private:
  std::unique_ptr<Copies> copies_;
};

}  // namespace detail

namespace nn {

/// A module's member that holds a parameter or a buffer. Change its values with copy_(), under a NoGradGuard.
class Parameter : public Tensor {
 public:
  Parameter() = default;
  Parameter(detail::StoreThisInAnNnParameter added) : Tensor(std::move(added.tensor)) {}
  Parameter(const Parameter& other);
  Parameter& operator=(const Parameter&) = default;
  /// `a.weight = b.weight` would change the member, but not what parameters() lists.
  Parameter& operator=(Parameter&) = delete;
};
using Buffer = Parameter;

using NamedTensors = std::vector<std::pair<std::string, Tensor>>;

struct IncompatibleKeys {
  std::vector<std::string> missing_keys;
  std::vector<std::string> unexpected_keys;
};

/// A layer or a model. It is a handle: a copy has the same parameters, buffers, layers and mode. nn::clone makes an
/// independent one. Other members of your own struct are copied as usual, so set them in its constructor, or keep
/// them in a buffer or a shared_ptr.
class Module {
 public:
  Module(const Module& other);
  virtual ~Module() = default;

  Tensor operator()(const Tensor& x, CallSite site = {}) const;
  /// Override it. A module with other arguments defines a function of its own instead.
  virtual Tensor forward(const Tensor& x);

  // Its own, then those of its layers. A tensor that is used twice is listed once.
  Tensors parameters() const;
  Tensors buffers() const;
  NamedTensors named_parameters() const;
  NamedTensors named_buffers() const;
  /// Parameters and buffers under PyTorch's keys. They are detached, but share the module's memory.
  NamedTensors state_dict() const;
  /// Copies the values in, from any device and dtype. Other shapes are an error, and if `strict`, so are other keys.
  /// If it throws, it has changed nothing.
  IncompatibleKeys load_state_dict(const NamedTensors& tensors, bool strict = true, CallSite site = {});

  void train(bool on = true);
  void eval() { train(false); }
  bool is_training() const;

  /// Moves or converts parameters, gradients and buffers in place, so that every handle on them follows. A dtype
  /// applies to floating-point tensors only.
  void to(const TensorOptions& options, CallSite site = {});
  void to(Device device, Dtype dtype, CallSite site = {}) { to(tare::dtype(dtype).device(device), site); }
  /// Rearranges those that have 4 dims.
  void to(MemoryFormat format, CallSite site = {});
  void zero_grad(bool set_to_none = true, CallSite site = {});
  void requires_grad_(bool wanted = true);

  /// Draws new initial values, in place. A module with parameters of its own must override it, and call reset_layers().
  virtual void reset_parameters();

 protected:
  Module();
  /// Throws if this is a member that add() returned, and `other` is not: its owner would go on listing the old one.
  Module& operator=(const Module& other);

  /// Calls reset_parameters() on each layer.
  void reset_layers();

  /// Registers a layer, and returns a handle to keep as a member.
  template <class M>
  [[nodiscard]] M add(const std::string& name, M layer) {
    add_child(name, child_of(layer), /*is_member=*/true);
    static_cast<Module&>(layer).is_member_ = true;
    return layer;
  }
  /// The tensor must be a leaf. It will require a gradient, unless it is undefined or you say otherwise.
  detail::StoreThisInAnNnParameter add_parameter(const std::string& name, const Tensor& tensor,
                                                 bool requires_grad = true, CallSite site = {});
  /// State that moves and is saved with the module, but is not trained.
  detail::StoreThisInAnNnParameter add_buffer(const std::string& name, const Tensor& tensor, CallSite site = {});

 private:
  friend struct detail::ModuleState;
  friend class Sequential;
  friend class detail::Layer;

  /// A copy of a module, and the way to make another of the same type.
  struct Child {
    std::shared_ptr<Module> module;
    Child (*copy)(const Module&);
  };

  template <class M>
  static Child child_of(const M& layer) {
    static_assert(std::is_base_of_v<Module, M>, "a layer must derive from nn::Module");
    static_assert(!std::is_same_v<Module, M>, "pass the layer as its own type, or use Sequential::slice");
    return {std::make_shared<M>(layer), [](const Module& other) { return child_of(static_cast<const M&>(other)); }};
  }

  void add_child(const std::string& name, Child child, bool is_member);
  void check_child(const std::string& name, const Child& child) const;

  std::shared_ptr<detail::ModuleState> state_;
  bool is_member_ = false;
};

/// An independent copy, with the same values and mode, and no gradients.
template <class Model>
Model clone(const Model& model, CallSite site = {}) {
  static_assert(std::is_base_of_v<Module, Model> && !std::is_same_v<Model, Module>,
                "nn::clone needs the module's own type");
  const detail::CloneScope scope(site);
  return Model(model);
}

}  // namespace nn
}  // namespace tare
