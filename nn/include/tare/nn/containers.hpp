#pragma once

#include <concepts>
#include <cstddef>
#include <string>

#include <tare/nn/layer.hpp>

namespace tare {
namespace detail {

/// Layers in order. They are named "0", "1" and so on, unless you name them.
class LayerList : public Layer {
 public:
  template <std::derived_from<Module> M>
  void push_back(const M& layer) {
    push_back(std::to_string(size()), layer);
  }

  template <std::derived_from<Module> M>
  void push_back(const std::string& name, const M& layer) {
    add_child(name, child_of(layer), /*is_member=*/false);
  }

  /// Optimizers made earlier keep the old layer's parameters.
  template <std::derived_from<Module> M>
  void replace(std::size_t index, const M& layer) {
    replace_child(index, child_of(layer));
  }

  std::size_t size() const;
  Module& operator[](std::size_t index) const;

  /// The layer as its own type: `model.at<nn::Linear>(0).weight`.
  template <std::derived_from<Module> M>
  M& at(std::size_t index) const {
    auto* layer = dynamic_cast<M*>(&(*this)[index]);
    if (layer == nullptr) fail_type(index);
    return *layer;
  }

  /// For `for (nn::Module& layer : layers)`.
  struct Iterator {
    Module& operator*() const { return (*list)[index]; }
    void operator++() { ++index; }
    bool operator==(const Iterator&) const = default;

    const LayerList* list;
    std::size_t index;
  };
  Iterator begin() const { return {this, 0}; }
  Iterator end() const { return {this, size()}; }

 protected:
  using Layer::Layer;

 private:
  void replace_child(std::size_t index, Child child);
  [[noreturn]] void fail_type(std::size_t index) const;
};

}  // namespace detail

namespace nn {

/// Runs its layers in order. `Sequential{other}` with one Sequential is a copy of it; to nest it, use push_back.
class Sequential : public detail::LayerOf<Sequential, detail::LayerList> {
 public:
  template <std::derived_from<Module>... Layers>
  Sequential(const Layers&... layers) : LayerOf("Sequential") {
    (push_back(layers), ...);
  }

  /// The layers from `begin` to below `end`, shared with this one.
  Sequential slice(std::size_t begin, std::size_t end) const;

 private:
  Tensor compute(const Tensor& x) const override;
};

/// Holds layers, for a forward of your own to call.
class ModuleList : public detail::LayerOf<ModuleList, detail::LayerList> {
 public:
  template <std::derived_from<Module>... Layers>
  ModuleList(const Layers&... layers) : LayerOf("ModuleList") {
    (push_back(layers), ...);
  }

 private:
  Tensor compute(const Tensor& x) const override;
};

}  // namespace nn
}  // namespace tare
