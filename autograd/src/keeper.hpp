#pragma once

#include <vector>

#include "autograd/src/tensor_impl.hpp"

namespace tare::detail {

/// Declares the handles inside an optimizer, so that a census does not take them for the user's. Make it the last
/// member of whatever has them.
class Keeper final : public Tracked {
 public:
  Keeper() : Tracked(Type::Keeper) { enlist(); }
  ~Keeper() override { delist(); }

  /// They must stay where they are.
  void declare(const std::vector<const Tensor*>& more) {
    const CensusLock lock;
    handles_.insert(handles_.end(), more.begin(), more.end());
  }
  const std::vector<const Tensor*>& handles() const { return handles_; }

  const Origin origin = current_origin;

 private:
  std::vector<const Tensor*> handles_;
};

}  // namespace tare::detail
