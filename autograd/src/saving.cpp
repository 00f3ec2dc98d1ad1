// Each guard is a Packer, which Node::save asks what to keep.
#include <tare/autograd/grad_mode.hpp>
#include <tare/autograd/saving.hpp>

#include "autograd/src/graph.hpp"
#include "tensor/src/copy.hpp"
#include "tensor/src/layout.hpp"

namespace tare {
namespace detail {
namespace {

constinit thread_local int recompute_guards = 0;

struct Hooked final : Packed {
  Tensor unpack(const Tensor& kept) override {
    const NoGradGuard no_grad;
    const OriginScope user_code;
    return hook(kept);
  }

  Unpack hook;
};

struct Offloaded final : Packed {
  Tensor unpack(const Tensor& kept) override {
    const Array back = compute::empty_like(stretch_of(layout));
    if (kept.defined()) compute::copy_into(back, array_of(kept), /*non_blocking=*/true);
    return wrap_unchecked(has_gaps(layout) ? back : back.view(layout.sizes(), layout.strides(), 0));
  }

  static bool has_gaps(const Array& array) { return array.extent() > array.numel(); }
  /// Its memory as it lies, so that an expanded tensor stays small.
  static Array stretch_of(const Array& array) {
    return has_gaps(array) ? array : array.view(array.extent(), 1, array.offset());
  }
};

std::unique_ptr<Packed> offload(Tensor& kept, bool pinned) {
  if (kept.is_cpu() || kept.numel() == 0 || is_of_model(kept)) return nullptr;
  kept = kept.is_meta()
             ? Tensor()
             : wrap_unchecked(compute::convert(Offloaded::stretch_of(array_of(kept)), kept.dtype(), kCPU, pinned));
  return std::make_unique<Offloaded>();
}

struct Droppable final : Packed {
  Tensor unpack(const Tensor& /*kept*/) override { return wrap_unchecked(hold.get()); }
  bool was_overwritten() const override { return hold.was_overwritten(); }

  tape::Hold hold;
};

std::unique_ptr<Packed> make_droppable(Tensor& kept) {
  TensorImpl& impl = impl_of(kept);
  if (impl.own_version || is_of_model(kept)) return nullptr;
  auto packed = std::make_unique<Droppable>();
  return packed->hold.take(impl.array) ? std::move(packed) : nullptr;
}

}  // namespace

Packer::Packer(Pack function) : pack(std::move(function)), outer_(std::exchange(innermost_packer, this)) {}

// Guards that are not plain locals may end in any order.
Packer::~Packer() {
  Packer** link = &innermost_packer;
  while (*link != nullptr && *link != this) link = &(*link)->outer_;
  if (*link == this) *link = outer_;
}

Packer hooked_packer(const std::function<Unpack(Tensor& kept)>& hook) {
  return Packer([hook](Tensor& kept) {
    const NoGradGuard no_grad;
    const OriginScope user_code;
    auto packed = std::make_unique<Hooked>();
    packed->hook = hook(kept);
    return packed;
  });
}

}  // namespace detail

memory::OffloadGuard::OffloadGuard(const OffloadOptions& options)
    : packer_([options](Tensor& kept) { return detail::offload(kept, options.pin_memory); }) {}

memory::RecomputeGuard::RecomputeGuard() : packer_(detail::make_droppable) {
  ++detail::tape::users;
  if (detail::recompute_guards++ == 0) detail::tape::taping_since = detail::Tracked::births(detail::CensusLock());
}

memory::RecomputeGuard::~RecomputeGuard() {
  if (--detail::recompute_guards == 0) {
    detail::tape::taping_since = detail::tape::kNever;
    detail::tape::cut();
  }
  --detail::tape::users;
}

}  // namespace tare
