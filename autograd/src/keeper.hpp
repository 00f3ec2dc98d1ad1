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

  /// Takes the line of its first use, if it was made through the standard library.
  void note_use() {
    if (!std::exchange(is_used_, true) && is_in_standard_library(origin.site))
      replace_tracked(origin.site, current_origin.site);
  }

  Origin origin = current_origin;

 private:
  std::vector<const Tensor*> handles_;
  bool is_used_ = false;
};

}  // namespace tare::detail
