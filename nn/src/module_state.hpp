#pragma once

#include <tare/nn/module.hpp>

namespace tare::detail {

/// All that the copies of a module share.
struct ModuleState {
  struct Member {
    std::string name;
    nn::Module::Child child;
    bool held_by_struct;  ///< Whether the user's struct has its own handle, which is the one that its forward calls.
  };

  static ModuleState& of(const nn::Module& module) { return *module.state_; }
  /// Throws if the struct's handle was replaced, since the two would now differ.
  static nn::Module& checked(const Member& member);

  /// Names them, for explanations, as this module does.
  void adopt_tensors_of(const Member& member);

  const char* layer_type = nullptr;  ///< Null for a module of the user's.
  Origin origin;                     ///< What made its first tensor.
  bool training = true;
  nn::NamedTensors parameters;
  nn::NamedTensors buffers;
  std::vector<Member> children;
};

/// What a copy of the module's handle gets: the same state, or under a CloneScope its deep copy.
std::shared_ptr<ModuleState> share_or_clone(const std::shared_ptr<ModuleState>& state);

void zero_grads(const Tensors& parameters, bool set_to_none);

}  // namespace tare::detail
