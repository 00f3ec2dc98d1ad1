// Saved-tensor hooks. While the thread's state has a Packer, a node hands it each tensor that it would save, and keeps
// what comes back. SavedTensorHooks, OffloadGuard, checkpoints and RecomputeGuard are each a Packer.
#pragma once

#include <functional>
#include <memory>

#include "autograd/internal/graph.hpp"

namespace tare::detail {

/// How to get a saved tensor back from whatever a Packer kept in its place.
struct Packed {
  virtual ~Packed() = default;
  virtual Tensor unpack(const Tensor& kept) = 0;
  virtual bool was_overwritten() const { return false; }

  Array layout;      ///< The tensor's, without the storage.
  Edge history;      ///< Where its gradient would go, for a backward() that records a graph.
  Ref<Node> helper;  ///< Whatever else it owns, where a census can count it.
};

struct Packer {
  /// It may replace `kept`, which has no history. If it returns null, the tensor is saved as usual.
  using Pack = std::function<std::unique_ptr<Packed>(Tensor& kept)>;
  Pack pack;
};

/// For a StateGuard.
inline StateGuard::Change packing_with(Packer::Pack pack) {
  return
      [packer = std::make_shared<const Packer>(Packer{std::move(pack)})](ThreadState& state) { state.packer = packer; };
}

}  // namespace tare::detail
