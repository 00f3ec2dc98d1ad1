#include "inspect/src/ownership.hpp"

#include <algorithm>
#include <map>
#include <string_view>
#include <tuple>

namespace tare::detail {
namespace {

using Role = Group::Role;
using Line = std::tuple<Role, int, std::string_view>;

Line line_of(Role role, const Origin& origin) {
  return {role, origin.site.line, origin.site.file != nullptr ? origin.site.file : ""};
}

Group group_for(const Census& census, Census::Index i) {
  if (const Keeper* optimizer = census.keeper(i)) return {Role::Optimizers, optimizer->origin};
  if (const Node* node = census.node(i)) return {Role::Nodes, node->origin};
  const TensorImpl& tensor = *census.tensor(i);
  const bool in_module = tensor.label && tensor.label->role != Label::Role::None;
  if (!in_module) return {tensor.wants_grad ? Role::Parameters : Role::Tensors, tensor.origin};
  return tensor.grad_fn.peek() != nullptr ? Group{Role::Buffers, tensor.origin}
                                          : Group{Role::Parameters, tensor.label->model};
}

}  // namespace

Ownership::Ownership(const Census& census)
    : census_(census), set_of_(census.size(), 0), parent_of_(census.size(), Census::kNone) {
  queue_.reserve(census.size());
  group_users_handles();
  for (Index group = 0; group < groups_.size(); ++group) spread(group, groups_[group].roots, /*only_unowned=*/false);

  // An op's handles end with it, so it counts as the owner only of what has no other.
  groups_.push_back({Role::RunningOp, current_origin});
  for (Index i = 0; i < census.size(); ++i) {
    if (census.held_by(i) == Census::HeldBy::RunningOp) groups_.back().roots.push_back(i);
  }
  spread(groups_.size() - 1, groups_.back().roots, /*only_unowned=*/true);
  claim_cycles();
}

void Ownership::group_users_handles() {
  std::map<Line, std::size_t> numbers;
  for (Index i = 0; i < census_.size(); ++i) {
    const Index ahead = i + 4 * Census::kAhead;
    if (ahead < census_.size() && census_.held_by(ahead) == Census::HeldBy::User) census_.fetch(ahead);
    if (census_.held_by(i) != Census::HeldBy::User) continue;
    Group group = group_for(census_, i);
    const auto [entry, is_new] = numbers.try_emplace(line_of(group.role, group.origin), groups_.size());
    if (is_new) groups_.push_back(std::move(group));
    groups_[entry->second].roots.push_back(i);
    if (census_.tensor(i) != nullptr && census_.tensor(i)->grad_fn.peek() != nullptr)
      ++groups_[entry->second].with_history;
  }
  // Of tensors that share a graph, the many are likelier to be the mistake than the few, and the old than the new.
  const auto rank = [](const Group& group) { return std::tuple(group.role, -group.with_history, group.roots[0]); };
  std::sort(groups_.begin(), groups_.end(), [&](const Group& a, const Group& b) { return rank(a) < rank(b); });
}

/// What is still unowned hangs on a cycle. The known ways to close one are tried first, for the line to blame.
void Ownership::claim_cycles() {
  std::vector<Index> unowned;
  for (Index i = census_.size(); i-- > 0;) {
    if (set_of_[i] == 0) unowned.push_back(i);
  }
  std::map<Line, std::size_t> numbers;
  const auto claim = [&](Index root, const Origin& origin) {
    if (set_of_[root] != 0) return;
    const auto [entry, is_new] = numbers.try_emplace(line_of(Role::Cycle, origin), groups_.size());
    if (is_new) groups_.push_back({Role::Cycle, origin});
    groups_[entry->second].roots.push_back(root);
    // Lines take turns here, so each must find its set again.
    if (!is_new) sets_[0].larger = set_of_[groups_[entry->second].roots[0]];
    spread(entry->second, {&root, 1}, /*only_unowned=*/true);
  };
  for (const Index i : unowned) {
    census_.for_each_hook(i, [&](const Hook& hook) {
      if (hook.captures > 0) claim(hook.watched->census_index(), hook.watched->origin);
    });
  }
  for (const Index i : unowned) {
    const TensorImpl* grad = census_.tensor(i) != nullptr ? TensorImpl::peek(census_.tensor(i)->grad) : nullptr;
    if (grad != nullptr && grad->grad_fn.peek() != nullptr) claim(i, grad->origin);
  }
  for (const Index i : unowned) {
    const TensorImpl* tensor = census_.tensor(i);
    if (tensor != nullptr && tensor->grad_fn.peek() != nullptr) claim(i, tensor->origin);
  }
  // Only while another thread works can anything be left.
  for (const Index i : unowned) claim(i, census_.tensor(i) != nullptr ? census_.tensor(i)->origin : Origin());
}

void Ownership::spread(Index group, std::span<const Index> roots, bool only_unowned) {
  queue_.clear();
  const auto visit = [&](Index object, Index parent) {
    const Index old = set_of_[object];
    if (sets_[old].group == group || sets_[old].size >= (only_unowned ? 1 : kMostOwners)) return;
    if (sets_[sets_[old].larger].group != group) {
      sets_[old].larger = static_cast<Index>(sets_.size());
      sets_.push_back({old, group, sets_[old].size + 1});
    }
    if (old == 0) parent_of_[object] = parent;
    set_of_[object] = sets_[old].larger;
    queue_.push_back(object);
  };
  for (const Index root : roots) visit(root, Census::kNone);
  for (std::size_t next = 0; next < queue_.size(); ++next) {  // NOLINT(modernize-loop-convert): it grows.
    const Index owner = queue_[next];
    for (const Index owned : census_.owned_by(owner)) visit(owned, owner);
  }
}

std::vector<const Group*> Ownership::groups_in(Index set) const {
  std::vector<const Group*> groups;
  for (; set != 0; set = sets_[set].smaller) groups.insert(groups.begin(), &groups_[sets_[set].group]);
  return groups;
}

}  // namespace tare::detail
