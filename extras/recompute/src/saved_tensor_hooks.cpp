#include <tare/recompute/saved_tensor_hooks.hpp>

#include "autograd/internal/packing.hpp"

namespace tare::detail {
namespace {

struct Hooked final : Packed {
  Tensor unpack(const Tensor& kept) override {
    const NoGradGuard no_grad;
    const OriginScope user_code;
    return hook(kept);
  }

  Unpack hook;
};

}  // namespace

StateGuard::Change packing_with_hook(const std::function<Unpack(Tensor& kept)>& hook) {
  return packing_with([hook](Tensor& kept) {
    const NoGradGuard no_grad;
    const OriginScope user_code;
    auto packed = std::make_unique<Hooked>();
    packed->hook = hook(kept);
    return packed;
  });
}

}  // namespace tare::detail
