// Every live object, and which owns which. An object's owners, less those found here, are handles from outside: the
// user's, or the locals of a running op.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "autograd/src/graph.hpp"
#include "autograd/src/keeper.hpp"
#include "inspect/src/column.hpp"

namespace tare::detail {

/// While one exists no object is born or dies, on any thread. They are numbered from the oldest.
class Census {
 public:
  using Index = std::uint32_t;
  static constexpr Index kNone = ~Index{0};

  enum class HeldBy : std::uint8_t { Nobody, User, RunningOp };

  Census();

  Index size() const { return static_cast<Index>(objects_.size()); }
  std::uint64_t births() const { return Tracked::births(lock_); }
  const Tracked& object(Index i) const { return *objects_[i]; }
  std::span<const Index> owned_by(Index i) const {
    return {edges_.data() + starts_[i], edges_.data() + starts_[i + 1]};
  }
  HeldBy held_by(Index i) const { return held_by_[i]; }

  /// A pass over a million objects is bound by the wait for memory, so it asks for each this far ahead.
  static constexpr Index kAhead = 16;
  void fetch(Index i) const {
    const int lines = i >= size()                           ? 0
                      : types_[i] == Tracked::Type::Storage ? 3
                      : types_[i] == Tracked::Type::Tensor  ? 6
                                                            : 9;
    for (int line = 0; line < lines; ++line) __builtin_prefetch(reinterpret_cast<const char*>(objects_[i]) + 64 * line);
  }

  // Each is null for an object of another type.
  const Storage* storage(Index i) const { return as<Storage>(i, Tracked::Type::Storage); }
  const TensorImpl* tensor(Index i) const { return as<TensorImpl>(i, Tracked::Type::Tensor); }
  const Node* node(Index i) const { return as<Node>(i, Tracked::Type::Node); }
  const Keeper* keeper(Index i) const { return as<Keeper>(i, Tracked::Type::Keeper); }

  /// Calls `visit` with each hook that the object owns.
  template <class Visit>
  void for_each_hook(Index i, const Visit& visit) const {
    const auto visit_all = [&](const std::shared_ptr<Hooks>& hooks) {
      for (std::size_t k = 0; hooks && k < hooks->size(); ++k) {
        if ((*hooks)[k].function) visit((*hooks)[k]);
      }
    };
    // A tensor that has a node shares its hooks with it.
    if (const TensorImpl* impl = tensor(i); impl != nullptr && impl->grad_fn.peek() == nullptr) visit_all(impl->hooks);
    if (const Node* owner = node(i)) {
      for (const Node::Watcher& watcher : owner->watchers) visit_all(watcher.hooks);
    }
  }

 private:
  template <class T>
  const T* as(Index i, Tracked::Type type) const {
    return types_[i] == type ? static_cast<const T*>(objects_[i]) : nullptr;
  }

  void add_edges(Index i);
  bool belongs_to_running_op(Index i, std::int64_t handles) const;

  CensusLock lock_;
  std::span<Tracked* const> objects_;
  Column<Tracked::Type> types_;
  Column<Index> starts_;
  Column<Index> edges_;
  Column<HeldBy> held_by_;
};

}  // namespace tare::detail
