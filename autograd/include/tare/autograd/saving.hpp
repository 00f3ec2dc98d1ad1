// Ways to keep less of what ops save for backward. Each guard is for its own thread, until the end of its scope, and
// the innermost one wins. What was saved under a guard may be used after it. docs/fitting.md compares them.
#pragma once

#include <functional>
#include <memory>
#include <type_traits>
#include <utility>

#include <tare/autograd/function.hpp>

namespace tare {

namespace detail {

struct Packed;

class Packer {
 public:
  /// It may replace the tensor, which has no history. Null leaves it to be saved as usual.
  using Pack = std::function<std::unique_ptr<Packed>(Tensor& kept)>;

  explicit Packer(Pack function);
  Packer(const Packer&) = delete;
  Packer& operator=(const Packer&) = delete;
  ~Packer();

  const Pack pack;

 private:
  Packer* outer_;
};

/// The hook may replace the tensor, and returns the way back from that.
using Unpack = std::function<Tensor(const Tensor& kept)>;
Packer hooked_packer(const std::function<Unpack(Tensor& kept)>& hook);

/// While one exists, ops save nothing, and backward() gets it all from `rerun(inputs)`.
class CheckpointScope {
 public:
  CheckpointScope(std::function<void(const Tensors&)> rerun, const Tensors& inputs, CallSite site);
  ~CheckpointScope();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace detail

/// Returns `function(inputs...)`, keeping only the inputs: backward() calls it again for the rest. Random ops then
/// draw the same numbers, and batch norm leaves its running statistics alone. `function` is copied, and whatever it
/// captures by reference must last until backward().
template <class Function, std::derived_from<Tensor>... Rest>
auto checkpoint(Function function, detail::Located<Tensor> first, const Rest&... rest) {
  const auto rerun = [&]<std::size_t... I>(std::index_sequence<I...>) {
    return [function](const Tensors& inputs) { Function{function}(inputs[0], inputs[I + 1]...); };
  }
  (std::index_sequence_for<Rest...>());
  const detail::CheckpointScope scope(rerun, {first.value, rest...}, first.site);
  return function(first.value, rest...);
}

namespace autograd {

/// Under it, ops keep `pack(tensor)`, which may be of any type, and backward() uses `unpack` of that. The result must
/// have the tensor's shape, dtype and device. As in PyTorch, a later write to the tensor goes unnoticed.
class SavedTensorHooks {
 public:
  template <class Pack, class Unpack>
  [[nodiscard]] SavedTensorHooks(Pack pack, Unpack unpack)
      : packer_(detail::hooked_packer([pack, unpack](Tensor& kept) mutable -> detail::Unpack {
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
  detail::Packer packer_;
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
  detail::Packer packer_;
};

/// Under it, an allocation that would fail first drops tensors that only the graph holds, and backward() recomputes
/// them. The gradients stay the same to the bit.
class RecomputeGuard {
 public:
  [[nodiscard]] RecomputeGuard();
  ~RecomputeGuard();

 private:
  detail::Packer packer_;
};

}  // namespace memory
}  // namespace tare
