// A Tensor is only a handle: one counted pointer to a TensorImpl. Copying a Tensor copies no data, and adds an owner.
//
//   Tensor --> TensorImpl --> array --> Storage --> a block of the allocator
//                         --> grad_fn: the Node that made it, and through that the whole graph before it
//                         --> grad
//                         --> base, if it is a view
//
// Each arrow keeps its target alive. So a tensor of one number can hold gigabytes, through its grad_fn.
#pragma once

#include <atomic>
#include <concepts>
#include <memory>

#include <tare/autograd/tensor.hpp>

#include "autograd/internal/hooks.hpp"
#include "autograd/internal/nan_check.hpp"
#include "base/internal/ownership.hpp"
#include "tensor/internal/array.hpp"

namespace tare::detail {

/// As in PyTorch, an in-place write cannot be recorded on a view made under NoGradGuard, or on a piece from split.
enum class ViewKind : std::uint8_t { Plain, MadeWithoutGrad, OneOfSeveral };

struct TensorImpl final : Tracked {
  /// `make` returns the array. Calling it here builds the array in its final place, which spares moving it.
  template <std::invocable Make>
  explicit TensorImpl(const Make& make) : Tracked(Type::Tensor), array(make()) {
    enlist();
  }
  ~TensorImpl() override { delist(); }

  // What it owns.
  Array array;
  Ref<Node> grad_fn;  ///< Null for a leaf: a tensor that the user made, or that was made with no graph being recorded.
  Tensor grad;
  Tensor base;                            ///< The tensor that it is a view of, if any.
  std::shared_ptr<Tensor> retained_grad;  ///< Stands in for `grad` after retain_grad(). The node refers to it weakly.
  std::shared_ptr<Hooks> hooks;           ///< Shared with the node, since hooks outlive their tensor.
  void visit_owned(OwnedVisitor& visitor) const override;

  std::uint32_t output = 0;  ///< Which of grad_fn's outputs it is.
  bool wants_grad = false;   ///< Set by requires_grad_(), on leaves alone.
  bool requires_grad() const { return wants_grad || grad_fn || (is_view() && of(base).requires_grad()); }

  // For explanations: the op and the line that made it, and its name.
  Origin origin = current_origin;
  CallSite returned_to = Origin().site;  ///< The line that called the user's module, if that returned it.
  std::shared_ptr<const Label> label = thread_state().label;

  // The rest is for views and for writes in place, which aliasing.hpp explains.
  ViewKind view_kind = ViewKind::Plain;
  std::atomic<std::uint32_t> view_version{0};  ///< A view's version when its grad_fn was set.
  std::uint32_t version_offset = 0;            ///< Added to the storage's, so that set_data keeps version().
  std::uint32_t shape_changes = 0;             ///< How often set_data has given it another shape.
  std::shared_ptr<std::atomic<std::uint32_t>> own_version;  ///< Hides the writes through Tensor::data().

  /// It is false again once set_data has given it another storage than its base's.
  bool is_view() const { return base.defined() && array.shares_storage(of(base).array); }
  std::uint32_t version() const {
    return (own_version ? own_version->load() : array.storage().version()) + version_offset;
  }
  void share_version(const TensorImpl& other) {
    own_version = other.own_version;
    version_offset = other.version_offset;
  }

  // From a handle to its TensorImpl, and back.
  static TensorImpl& of(const Tensor& tensor) {
    if (!tensor.defined()) fail_undefined();
    return *tensor.impl_;
  }
  /// For a census. It is null if the tensor is undefined.
  static TensorImpl* peek(const Tensor& tensor) { return tensor.impl_.peek(); }
  static Tensor handle(Ref<TensorImpl> impl) {
    Tensor tensor;
    tensor.impl_ = std::move(impl);
    return tensor;
  }
  [[noreturn]] static void fail_undefined();
};

// These throw if the tensor is undefined.
inline TensorImpl& impl_of(const Tensor& tensor) { return TensorImpl::of(tensor); }
inline const Array& array_of(const Tensor& tensor) { return impl_of(tensor).array; }

/// For an optional argument: an undefined tensor gives an undefined array.
inline const Array& optional_array(const Tensor& tensor) { return tensor.defined() ? array_of(tensor) : kNoArray; }

/// Like wrap(), below, but with no check for NaNs. It is for an alias, or an array that is not filled yet.
template <std::invocable Make>
Tensor wrap_unchecked(const Make& make) {
  return TensorImpl::handle(Ref<TensorImpl>::adopt(new TensorImpl(make)));
}

inline Tensor wrap_unchecked(Array array) {
  return wrap_unchecked([&] { return std::move(array); });
}

/// A new tensor with no history, for an op's result. An undefined array gives an undefined tensor.
inline Tensor wrap(Array array) {
  if (!array.defined()) return {};
  check_result(array);
  return wrap_unchecked(std::move(array));
}

/// A new tensor on the same storage, with no history. This is all that detach() does.
inline Tensor alias_of(const TensorImpl& impl) {
  Tensor alias = wrap_unchecked([&] { return impl.array; });
  impl_of(alias).share_version(impl);
  return alias;
}

/// In-place methods are const, yet return a mutable handle, as libtorch's do.
inline Tensor& unconst(const Tensor& tensor) { return const_cast<Tensor&>(tensor); }

}  // namespace tare::detail
