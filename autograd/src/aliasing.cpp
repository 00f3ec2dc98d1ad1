#include "autograd/internal/aliasing.hpp"

#include <mutex>

#include <tare/autograd/factories.hpp>

#include "base/internal/fail.hpp"

namespace tare::detail {
namespace {

/// Where a view lies in its base, so that it can be found again in a gradient that is laid out like the base.
class Placement {
 public:
  Placement(const Array& view, const Array& base)
      : sizes_(view.sizes()),
        strides_(view.strides()),
        offset_(view.offset() - base.offset()),
        base_sizes_(base.sizes()),
        base_strides_(base.strides()) {
    // An expanded dim is one element of the base.
    for (std::size_t d = 0; d < sizes_.size(); ++d) {
      if (strides_[d] == 0 && sizes_[d] > 1) {
        sizes_[d] = 1;
        expanded_.push_back(static_cast<std::int64_t>(d));
      }
    }
  }

  Tensor empty_base(const Tensor& like) const {
    return wrap_unchecked(Array(base_sizes_, base_strides_, like.dtype(), like.device()));
  }

  Tensor window_in(const Tensor& base) const {
    Tensor window = make_view(base, array_of(base).view(sizes_, strides_, offset_));
    if (is_recorded(base)) record_as_window(window, base);
    return window;
  }

  void record_as_window(const Tensor& view, const Tensor& base) const {
    record("view", view, {base}, {}, [*this](const Backward& pass) -> Gradients {
      Tensor whole = empty_base(pass.grad()).zero_();
      window_in(whole).copy_(expanded_.empty() ? pass.grad() : pass.grad().sum(expanded_, /*keepdim=*/true));
      return whole;
    });
  }

 private:
  Shape sizes_;
  Shape strides_;
  std::int64_t offset_;
  Shape expanded_;
  Shape base_sizes_;
  Shape base_strides_;
};

void rebuild_history(const Tensor& view) {
  TensorImpl& impl = impl_of(view);
  Placement(impl.array, array_of(impl.base)).record_as_window(view, impl.base);
  impl.view_version.store(impl.version(), std::memory_order_release);
}

}  // namespace

Tensor make_view(const Tensor& source, Array window, ViewKind kind) {
  const TensorImpl& parent = impl_of(source);
  Tensor view = wrap_unchecked(std::move(window));
  TensorImpl& impl = impl_of(view);
  // A view that was made a leaf is where its own views' gradients must end.
  const bool inherits = parent.is_view() && !parent.wants_grad;
  impl.base = inherits ? parent.base : source;
  impl.view_kind = !grad_enabled()                       ? ViewKind::MadeWithoutGrad
                   : kind == ViewKind::Plain && inherits ? parent.view_kind
                                                         : kind;
  impl.share_version(parent);
  impl.view_version.store(impl.version(), std::memory_order_relaxed);
  return view;
}

void refresh_view(const Tensor& view) {
  const TensorImpl& impl = impl_of(view);
  const auto is_current = [&] { return impl.view_version.load(std::memory_order_acquire) == impl.version(); };
  if (is_current() || !impl.is_view() || impl.wants_grad || !needs_grad(impl.base)) return;
  if (impl.view_kind == ViewKind::MadeWithoutGrad) return;
  if (impl.view_kind == ViewKind::OneOfSeveral) {
    fail("a view made by {} is used after {} wrote to its base; make the view after the write, or clone() it",
         impl.origin, impl.array.storage().last_writer());
  }
  // Several threads may be reading this view. The base may be a view too.
  static auto& mutex = *new std::recursive_mutex;
  const std::lock_guard lock(mutex);
  const OriginScope scope(impl.origin);
  if (!is_current()) rebuild_history(view);
}

void check_recordable_write(const Tensor& target) {
  const TensorImpl& impl = impl_of(target);
  if (impl.wants_grad || (impl.is_view() && impl_of(impl.base).wants_grad)) {
    fail("{} that requires a gradient cannot be written in place; do it under tare::NoGradGuard, or clone() it first",
         impl.wants_grad ? "a leaf" : "a view of a leaf");
  }
  if (impl.is_view() && impl.view_kind != ViewKind::Plain) {
    fail("the view made by {} cannot be written in place, since it {}; clone() it first", impl.origin,
         impl.view_kind == ViewKind::OneOfSeveral ? "is one of several results" : "was made under NoGradGuard");
  }
}

void count_write(const Tensor& target) {
  const TensorImpl& impl = impl_of(target);
  if (impl.own_version) ++*impl.own_version;
  impl.array.storage().note_write(/*counted=*/!impl.own_version);
}

void note_write(const Tensor& target) {
  replace_tracked(impl_of(target).origin, current_origin);
  if (impl_of(target).returned_to.file != nullptr) replace_tracked(impl_of(target).returned_to, Origin().site);
  count_write(target);
}

void pass_history_to_base(const Tensor& target) {
  TensorImpl& impl = impl_of(target);
  if (!impl.is_view() || !impl.grad_fn) return;
  impl.view_version.store(impl.version(), std::memory_order_relaxed);
  const Placement placement(impl.array, array_of(impl.base));
  record("write_to_view", impl.base, {impl.base, target}, {}, [placement](const Backward& pass) -> Gradients {
    const Tensor outside = placement.empty_base(pass.grad()).copy_(pass.grad());
    const Tensor window = placement.window_in(outside);
    const Tensor inside = window.clone();
    window.zero_();
    return {outside, inside};
  });
  replace_tracked(impl_of(impl.base).origin, current_origin);
  rebuild_history(target);
}

void overwrite(const char* name, const Tensor& target, const Tensor& source, const std::function<void()>& write) {
  Ref<Node> node;
  if (target.is_floating_point() && is_recorded(target, source)) {
    node = make_node(name, {target, source}, [](const Backward& pass) -> Gradients {
      return {pass.needs(0) ? zeros_like(pass.grad()) : Tensor(), pass.grad()};
    });
  }
  write_in_place(target, node, write);
}

void write_in_place(const Tensor& target, const Ref<Node>& node, const std::function<void()>& write) {
  if (node) check_recordable_write(target);
  write();
  note_write(target);
  if (node) {
    node->attach(target);
    pass_history_to_base(target);
  }
  check_result(array_of(target));
}

}  // namespace tare::detail
