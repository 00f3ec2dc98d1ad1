#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <tare/autograd/tensor.hpp>

#include "autograd/src/nan_check.hpp"
#include "tensor/src/array.hpp"
#include "tensor/src/tape/tape.hpp"

namespace tare::detail {

struct Hook {
  std::shared_ptr<std::function<Tensor(const Tensor&)>> function;
  Origin origin;
  /// The handles that it captured on the very tensor that it watches. Each closes a cycle.
  std::uint32_t captures = 0;
  TensorImpl* watched = nullptr;
};
/// A removed hook leaves an empty place, so that the others keep their numbers.
using Hooks = std::vector<Hook>;

/// What explanations call a tensor.
struct Label {
  enum class Role : std::uint8_t { None, Parameter, Buffer };

  std::string name;
  Role role = Role::None;  ///< In a module.
  Origin model{};          ///< What made the first tensor of the outermost module.
};
/// That of the innermost NameScope.
inline constinit thread_local const std::shared_ptr<const Label>* scope_label = nullptr;

/// PyTorch refuses to record in-place writes through the last two kinds.
enum class ViewKind : std::uint8_t { Plain, MadeWithoutGrad, OneOfSeveral };

/// What a Tensor is a handle on. It owns its storage, its history, its gradient and, if it is a view, its base.
struct TensorImpl final : Tracked {
  /// `make` returns the array, which is so built in its place.
  template <std::invocable Make>
  explicit TensorImpl(const Make& make) : Tracked(Type::Tensor), array(make()) {
    if (scope_label != nullptr) label = *scope_label;
    enlist();
  }
  ~TensorImpl() override { delist(); }

  /// For a census. Null if the tensor is undefined.
  static TensorImpl* peek(const Tensor& tensor) { return tensor.impl_.peek(); }

  /// Throws if the tensor is undefined.
  static TensorImpl& of(const Tensor& tensor) {
    if (!tensor.defined()) fail_undefined();
    return *tensor.impl_;
  }

  static Tensor handle(Ref<TensorImpl> impl) {
    Tensor tensor;
    tensor.impl_ = std::move(impl);
    return tensor;
  }

  [[noreturn]] static void fail_undefined();

  /// False once set_data has parted it from its base.
  bool is_view() const { return base.defined() && array.shares_storage(of(base).array); }
  bool requires_grad() const { return wants_grad || grad_fn || (is_view() && of(base).requires_grad()); }

  std::uint32_t version() const {
    return (own_version ? own_version->load() : array.storage().version()) + version_offset;
  }
  void share_version(const TensorImpl& other) {
    own_version = other.own_version;
    version_offset = other.version_offset;
  }

  Array array;
  Origin origin = current_origin;
  Ref<Node> grad_fn;
  std::uint32_t output = 0;  ///< Which of that node's outputs it is.
  bool wants_grad = false;   ///< Set on leaves alone.
  ViewKind view_kind = ViewKind::Plain;
  /// For a view: the version when grad_fn was set. After a write, the history must be rebuilt.
  std::atomic<std::uint32_t> view_version{0};
  std::uint32_t version_offset = 0;  ///< Lets the version go on unbroken when set_data swaps the storage.
  std::uint32_t reshapes = 0;        ///< Times that set_data gave it another shape.
  std::shared_ptr<std::atomic<std::uint32_t>> own_version;  ///< For Tensor::data(), in place of the storage's.
  Tensor base;
  Tensor grad;
  std::shared_ptr<Tensor> retained_grad;  ///< In place of `grad` after retain_grad(). The node refers to it weakly.
  std::shared_ptr<Hooks> hooks;           ///< Shared with the node, since they outlive the tensor.
  std::shared_ptr<const Label> label;
};

inline TensorImpl& impl_of(const Tensor& tensor) { return TensorImpl::of(tensor); }
inline const Array& array_of(const Tensor& tensor) { return impl_of(tensor).array; }

/// For an optional argument: an undefined tensor gives an undefined array.
inline const Array& optional_array(const Tensor& tensor) { return tensor.defined() ? array_of(tensor) : kNoArray; }

/// A new tensor with no history, over values that are old or not yet set.
template <std::invocable Make>
Tensor wrap_unchecked(const Make& make) {
  return TensorImpl::handle(Ref<TensorImpl>::adopt(new TensorImpl(make)));
}

inline Tensor wrap_unchecked(Array array) {
  return wrap_unchecked([&] { return std::move(array); });
}

/// The same for an op's result. An undefined array gives an undefined tensor.
inline Tensor wrap(Array array) {
  if (!array.defined()) return {};
  check_result(array);
  return wrap_unchecked(std::move(array));
}

/// The same data and version, with no history.
inline Tensor alias_of(const TensorImpl& impl) {
  Tensor alias = wrap_unchecked([&] { return impl.array; });
  impl_of(alias).share_version(impl);
  return alias;
}

/// In-place methods are const, yet return a mutable handle, as libtorch's do.
inline Tensor& unconst(const Tensor& tensor) { return const_cast<Tensor&>(tensor); }

}  // namespace tare::detail
