// Adds up what each set of owners holds on one device, with the evidence from which advice is chosen.
#pragma once

#include <optional>

#include <tare/inspect/explain.hpp>

#include "extras/inspect/src/ownership.hpp"

namespace tare::detail {

struct Finding {
  memory::Holder holder;  ///< Without its kind, summary and fix.
  Group::Role role = Group::Role::Tensors;

  // Of the tensors in its first group.
  std::size_t calls = 0;   ///< The most calls of one op that made them.
  bool elsewhere = false;  ///< Whether they are on another device.
  bool have_history = false;
  bool are_scalars = true;
  bool gradients_have_history = false;
  std::size_t regrowths = 0;
  std::size_t generations = 1;      ///< Of leaves, where each was made after the one before had its gradient.
  std::size_t copies_of_model = 0;  ///< How many have the name that most of them have, if they are a module's.

  // Of what it holds.
  std::array<std::size_t, memory::kUses> by_use{};
  std::size_t indirect_model_bytes = 0;  ///< Parameters on which the user has no handle.
  std::size_t unseen_bytes = 0;          ///< The rest of storages of which the user's tensors show a small part.
  std::size_t mirrored_bytes = 0;
  std::size_t passes = 0;     ///< The most nodes that use one leaf.
  std::size_t backwards = 0;  ///< How many calls of backward() recorded its nodes.
  std::uint64_t last_backward = 0;
  std::size_t passed_nodes = 0;
  bool guarded_elsewhere = false;
  std::optional<Origin> hook;
  bool hook_captures = false;
  std::size_t objects = 0;  ///< Blocks and nodes.
  std::uint64_t oldest = UINT64_MAX;

  // Of the whole program.
  std::size_t all_parameter_bytes = 0;  ///< On the device.
  bool is_recomputing = false;

  std::size_t bytes_of(memory::Use use) const { return by_use.at(static_cast<std::size_t>(use)); }
};

struct Survey {
  memory::Stats stats;
  std::uint64_t births = 0;
  std::vector<Finding> findings;  ///< Largest first.
};

Survey survey(const OwnershipGraph& graph);

}  // namespace tare::detail
