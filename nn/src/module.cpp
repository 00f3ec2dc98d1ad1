#include <algorithm>
#include <unordered_set>

#include <tare/autograd/grad_mode.hpp>
#include <tare/nn/layer.hpp>

#include "autograd/internal/tensor_impl.hpp"
#include "base/internal/fail.hpp"
#include "nn/src/module_state.hpp"

namespace tare {

using namespace detail;

nn::Module& ModuleState::checked(const Member& member) {
  if (member.held_by_struct && member.child.module->state_.use_count() == 1) {
    fail("the layer '{}' is no longer the one that add() returned; keep that as a member, and never assign to it",
         member.name);
  }
  return *member.child.module;
}

void detail::zero_grads(const Tensors& parameters, bool set_to_none) {
  const NoGradGuard no_grad;
  for (const Tensor& parameter : parameters) {
    Tensor& grad = parameter.mutable_grad();
    if (set_to_none || !grad.defined()) {
      grad.reset();
    } else {
      if (grad.requires_grad()) grad = grad.detach();
      grad.zero_();
    }
  }
}

Layer::Layer(const char* type_name) { state_->layer_type = intern(type_name); }

void Layer::fail_several_results() const {
  fail("{} returns a tuple, so it cannot be in a Sequential; call it from a module of your own", state_->layer_type);
}

namespace nn {
namespace {

using List = NamedTensors ModuleState::*;

void collect(const ModuleState& state, std::initializer_list<List> lists, const std::string& prefix,
             NamedTensors& out) {
  for (const List list : lists) {
    for (const auto& [name, tensor] : state.*list) out.emplace_back(prefix + name, tensor);
  }
  for (const ModuleState::Member& member : state.children) {
    collect(ModuleState::of(ModuleState::checked(member)), lists, prefix + member.name + ".", out);
  }
}

NamedTensors each_once(const ModuleState& state, List list) {
  NamedTensors all;
  collect(state, {list}, "", all);
  std::unordered_set<const TensorImpl*> seen;
  std::erase_if(all, [&](const auto& entry) { return !seen.insert(&impl_of(entry.second)).second; });
  return all;
}

Tensors without_names(const NamedTensors& named) {
  Tensors tensors;
  for (const auto& [name, tensor] : named) tensors.push_back(tensor);
  return tensors;
}

void check_name(const ModuleState& state, const std::string& name) {
  if (name.empty() || name.find('.') != std::string::npos) fail("the name '{}' must not be empty or have a dot", name);
  if (state.names.contains(name)) fail("the module already has something named '{}'; choose another name", name);
}

/// Tells explanations that the tensor now belongs to this module, under this name.
void adopt(ModuleState& state, const std::string& name, const Tensor& tensor, Label::Role role) {
  TensorImpl& impl = impl_of(tensor);
  if (state.origin.op == nullptr) state.origin = impl.origin;
  impl.array.storage().note_use(memory::Use::Parameter);
  replace_tracked(impl.label,
                  std::make_shared<Label>(Label{name, role, state.origin, impl.label && impl.label->is_in_eval}));
}

bool contains(const ModuleState& outer, const ModuleState& inner) {
  return &outer == &inner || std::any_of(outer.children.begin(), outer.children.end(), [&](const auto& member) {
    return contains(ModuleState::of(*member.child.module), inner);
  });
}

/// A tensor and its gradient move together or not at all.
template <class Convert>
void move_in_place(const Tensor& tensor, const Convert& convert) {
  const auto moved = [&](const Tensor& old) { return convert(old.detach()); };
  const Tensor data = moved(tensor);
  if (data.is_alias_of(tensor)) return;
  Tensor& grad = tensor.mutable_grad();
  const Tensor grad_data = grad.defined() ? moved(grad) : Tensor();
  if (!tensor.is_leaf()) tensor.detach_();
  tensor.set_data(data);
  if (grad.defined() && grad.is_leaf()) {
    grad.set_data(grad_data);
  } else {
    grad = grad_data;
  }
}

/// In PyTorch's order, so that the allocator sees the same requests.
template <class Convert>
void move_all(const ModuleState& state, const Convert& convert) {
  for (const ModuleState::Member& member : state.children)
    move_all(ModuleState::of(ModuleState::checked(member)), convert);
  for (const auto& [name, tensor] : state.parameters) move_in_place(tensor, convert);
  for (const auto& [name, tensor] : state.buffers) move_in_place(tensor, convert);
}

}  // namespace

Module::Module() : state_(std::make_shared<ModuleState>()) {}
Module::Module(const Module& other) : state_(share_or_clone(other.state_)), is_member_(other.is_member_) {}

Module& Module::operator=(const Module& other) {
  if (this == &other) return *this;
  if (is_member_ && !other.is_member_) {
    fail("a layer that add() returned cannot be replaced; pass the new one to its owner's constructor");
  }
  state_ = other.state_;
  is_member_ = other.is_member_;
  return *this;
}

Tensor Module::operator()(const Tensor& x, CallSite site) const {
  const CallSite caller = current_origin.site.file != nullptr ? current_origin.site : site;
  const std::uint64_t calls_before = last_call;
  const LayerCall call(*this, site);
  Tensor result = const_cast<Module*>(this)->forward(x);
  if (state_->layer_type == nullptr && result.defined() && impl_of(result).call() > calls_before)
    replace_tracked(impl_of(result).returned_to, intern(caller));
  return result;
}

Tensor Module::forward(const Tensor& /*x*/) {
  fail("this module has no forward that takes one tensor; override Tensor forward(const Tensor&)");
}

NamedTensors Module::named_parameters() const { return each_once(*state_, &ModuleState::parameters); }
NamedTensors Module::named_buffers() const { return each_once(*state_, &ModuleState::buffers); }
Tensors Module::parameters() const { return without_names(named_parameters()); }
Tensors Module::buffers() const { return without_names(named_buffers()); }

NamedTensors Module::state_dict() const {
  NamedTensors all;
  collect(*state_, {&ModuleState::parameters, &ModuleState::buffers}, "", all);
  for (auto& [name, tensor] : all) {
    const OriginScope scope(tensor.origin());
    tensor = tensor.detach();
  }
  return all;
}

void Module::train(bool on) {
  state_->training = on;
  for (const auto& [name, tensor] : state_->parameters) {
    std::shared_ptr<const Label>& label = impl_of(tensor).label;
    if (label->is_in_eval == on)
      replace_tracked(label, std::make_shared<Label>(Label{label->name, label->role, label->model, !on}));
  }
  for (const ModuleState::Member& member : state_->children) ModuleState::checked(member).train(on);
}

bool Module::is_training() const { return state_->training; }

void Module::to(const TensorOptions& options, CallSite site) {
  const OpScope scope("to", site);
  if (!is_floating_point(options.dtype())) fail("a module cannot be {}; use a floating-point dtype", options.dtype());
  if (is_in_standard_library(state_->origin.site)) {
    state_->origin.site = current_origin.site;
    for (const auto& [name, tensor] : named_parameters()) adopt(*state_, name, tensor, Label::Role::Parameter);
    for (const auto& [name, tensor] : named_buffers()) adopt(*state_, name, tensor, Label::Role::Buffer);
  }
  move_all(*state_, [&](const Tensor& x) { return x.to(x.is_floating_point() ? options : options.dtype(x.dtype())); });
}

void Module::to(MemoryFormat format, CallSite site) {
  const OpScope scope("to", site);
  move_all(*state_, [&](const Tensor& x) { return x.dim() == 4 ? x.to(format) : x; });
}

void Module::zero_grad(bool set_to_none, CallSite site) {
  const OpScope scope("zero_grad", site);
  zero_grads(parameters(), set_to_none);
}

void Module::requires_grad_(bool wanted) {
  for (const Tensor& parameter : parameters()) parameter.requires_grad_(wanted);
}

void Module::reset_parameters() {
  if (!state_->parameters.empty()) {
    fail("the module's own parameter '{}' would keep its values; override reset_parameters() to set it",
         state_->parameters[0].first);
  }
  reset_layers();
}

void Module::reset_layers() {
  for (const ModuleState::Member& member : state_->children) ModuleState::checked(member).reset_parameters();
}

StoreThisInAnNnParameter Module::add_parameter(const std::string& name, const Tensor& tensor, bool requires_grad,
                                               CallSite site) {
  const OpScope scope("add_parameter", site);
  check_name(*state_, name);
  if (!tensor.defined()) return {};
  if (!tensor.is_leaf()) fail("'{}' has a history, from {}; detach() it first", name, tensor.origin());
  state_->parameters.emplace_back(name, tensor.requires_grad_(requires_grad));
  state_->names.insert(name);
  adopt(*state_, name, tensor, Label::Role::Parameter);
  return {tensor};
}

StoreThisInAnNnParameter Module::add_buffer(const std::string& name, const Tensor& tensor, CallSite site) {
  const OpScope scope("add_buffer", site);
  check_name(*state_, name);
  if (!tensor.defined()) return {};
  state_->buffers.emplace_back(name, tensor);
  state_->names.insert(name);
  adopt(*state_, name, tensor, Label::Role::Buffer);
  return {tensor};
}

void Module::add_child(const std::string& name, Child child, bool is_member) {
  check_name(*state_, name);
  check_child(name, child);
  state_->children.push_back({name, std::move(child), is_member});
  state_->names.insert(name);
  state_->adopt_tensors_of(state_->children.back());
}

void Module::check_child(const std::string& name, const Child& child) const {
  if (contains(*child.module->state_, *state_)) fail("the layer '{}' contains this very module; add a clone", name);
}

}  // namespace nn

void ModuleState::adopt_tensors_of(const Member& member) {
  const nn::Module& layer = *member.child.module;
  for (const auto& [name, tensor] : layer.named_parameters())
    nn::adopt(*this, member.name + "." + name, tensor, Label::Role::Parameter);
  for (const auto& [name, tensor] : layer.named_buffers())
    nn::adopt(*this, member.name + "." + name, tensor, Label::Role::Buffer);
}

}  // namespace tare
