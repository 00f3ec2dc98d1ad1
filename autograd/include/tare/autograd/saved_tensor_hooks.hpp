// Guards that change what ops keep for backward. Each is for its own thread, until the end of its scope, and the
// innermost one wins. What was saved under a guard may be used after it.
#pragma once

#include <functional>
#include <memory>
#include <type_traits>
#include <utility>

#include <tare/autograd/tensor.hpp>
#include <tare/base/state_guard.hpp>

namespace tare {

namespace detail {

/// The hook may replace the tensor, and returns the way back from that.
using Unpack = std::function<Tensor(const Tensor& kept)>;
StateGuard::Change packing_with_hook(const std::function<Unpack(Tensor& kept)>& hook);

}  // namespace detail

namespace autograd {

/// Under it, ops keep `pack(tensor)`, which may be of any type, and backward() uses `unpack` of that. The result must
/// have the tensor's shape, dtype and device. As in PyTorch, a later write to the tensor goes unnoticed.
class SavedTensorHooks {
 public:
  template <class Pack, class Unpack>
  [[nodiscard]] SavedTensorHooks(Pack pack, Unpack unpack)
      : guard_(detail::packing_with_hook([pack, unpack](Tensor& kept) mutable -> detail::Unpack {
          auto packed = pack(std::as_const(kept));
          if constexpr (std::is_same_v<decltype(packed), Tensor>) {
            kept = std::move(packed);
            return unpack;
          } else {
            kept.reset();
            return [unpack, shared = std::make_shared<decltype(packed)>(std::move(packed))](const Tensor&) mutable {
              return unpack(*shared);
            };
          }
        })) {}

 private:
  detail::StateGuard guard_;
};

}  // namespace autograd

namespace memory {

struct OffloadOptions {
  /// Page-locked memory, so that the copies to and from a GPU need not be waited for.
  bool pin_memory = false;
};

/// Under it, what ops save waits in host memory. Parameters stay where they are.
class OffloadGuard {
 public:
  [[nodiscard]] explicit OffloadGuard(const OffloadOptions& options = {});

 private:
  detail::StateGuard guard_;
};

}  // namespace memory
}  // namespace tare
