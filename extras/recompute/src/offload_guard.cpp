#include <tare/recompute/offload_guard.hpp>

#include "autograd/internal/packing.hpp"
#include "extras/recompute/src/parameters.hpp"
#include "tensor/internal/copy.hpp"
#include "tensor/internal/layout.hpp"

namespace tare {
namespace detail {
namespace {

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

}  // namespace
}  // namespace detail

memory::OffloadGuard::OffloadGuard(const OffloadOptions& options)
    : guard_(detail::packing_with([options](Tensor& kept) { return detail::offload(kept, options.pin_memory); })) {}

}  // namespace tare
