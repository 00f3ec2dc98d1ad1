#include <cxxabi.h>
#include <torch/nn/module.h>
#include <torch/serialize.h>

void torch::detail::fail_empty_holder() { AT_ERROR("the module holder is empty; assign a module to it first"); }

void torch::detail::Mirror::add_child(const std::string& name, const std::shared_ptr<Mirror>& child) {
  static_cast<void>(add(name, *child));
  kept_children.push_back(child);
}

namespace torch::nn {
namespace {

Module::NamedTensors listed(const tare::nn::NamedTensors& tensors, bool recurse) {
  Module::NamedTensors result;
  for (const auto& [name, tensor] : tensors) {
    if (recurse || name.find('.') == std::string::npos) result.push_back({name, tensor});
  }
  return result;
}

void print_tree(std::ostream& out, const Module& module, const std::string& indent) {
  module.pretty_print(out);
  const Module::NamedModules children = module.named_children();
  if (children.empty()) return;
  out << "(\n";
  for (const auto& [name, child] : children) {
    print_tree(out << indent << "  (" << name << "): ", *child, indent + "  ");
    out << '\n';
  }
  out << indent << ')';
}

}  // namespace

Module::Module(std::string name) : name_(std::move(name)), mirror_(std::make_shared<detail::Mirror>()) {}
Module::Module() : Module("") {}
Module::Module(const Module& other) = default;
Module& Module::operator=(const Module& other) = default;
Module::~Module() = default;

void Module::mirror_layer(const tare::nn::Module& layer) { mirror_ = std::make_shared<detail::Mirror>(layer); }

void Module::pretty_print(std::ostream& out) const { out << name(); }
std::vector<Tensor> Module::parameters(bool recurse) const { return named_parameters(recurse).values(); }
std::vector<Tensor> Module::buffers(bool recurse) const { return named_buffers(recurse).values(); }
std::vector<Module::Pointer> Module::children() const { return children_.values(); }
std::vector<Module::Pointer> Module::modules(bool include_self) const {
  return named_modules("", include_self).values();
}
Module::NamedModules Module::named_children() const { return children_; }
void Module::zero_grad(bool set_to_none) { mirror().zero_grad(set_to_none); }

const std::string& Module::name() const {
  if (name_.empty()) {
    const std::unique_ptr<char, void (*)(void*)> plain(
        abi::__cxa_demangle(typeid(*this).name(), nullptr, nullptr, nullptr), std::free);
    name_ = plain.get();
  }
  return name_;
}

Tensor& Module::register_parameter(const std::string& name, const Tensor& tensor, bool requires_grad, CallSite site) {
  mirror_->add_parameter(name, tensor, requires_grad, site);
  return registered_.emplace_back(tensor);
}

Tensor& Module::register_buffer(const std::string& name, const Tensor& tensor, CallSite site) {
  mirror_->add_buffer(name, tensor, site);
  return registered_.emplace_back(tensor);
}

void Module::add_child(const std::string& name, const Pointer& child) {
  TORCH_CHECK(child, "register_module: the module '", name, "' is null; make it first");
  child->mirror();
  mirror_->add_child(name, child->mirror_);
  children_.insert(name, child);
}

void Module::unregister_module(const std::string& name) {
  TORCH_CHECK(children_.contains(name), "there is no module named '", name, "'; named_children() lists them");
  std::erase_if(children_, [&](const auto& child) { return child.key() == name; });
  mirror();  // So that the name is free again.
}

// tare's modules cannot lose a layer, so a mirror is made anew when a module has, or one at any depth within it.
tare::nn::Module& Module::mirror() const {
  std::vector<std::shared_ptr<detail::Mirror>> current;
  for (const auto& [name, child] : children_) {
    child->mirror();
    current.push_back(child->mirror_);
  }
  if (current == mirror_->kept_children) return *mirror_;
  TORCH_CHECK(mirror_->children().size() <= mirror_->kept_children.size(), name(),
              " derives from an attention layer, so no module within it can be replaced; keep that layer as a member");
  const auto fresh = std::make_shared<detail::Mirror>();
  fresh->train(mirror_->is_training());
  for (const auto& [name, tensor] : listed(mirror_->named_parameters(), false))
    fresh->add_parameter(name, tensor, tensor.requires_grad());
  for (const auto& [name, tensor] : listed(mirror_->named_buffers(), false)) fresh->add_buffer(name, tensor);
  for (const auto& [name, child] : children_) fresh->add_child(name, child->mirror_);
  return *(mirror_ = fresh);
}

Module::NamedTensors Module::named_parameters(bool recurse) const {
  return listed(mirror().named_parameters(), recurse);
}
Module::NamedTensors Module::named_buffers(bool recurse) const { return listed(mirror().named_buffers(), recurse); }

Module::NamedModules Module::named_modules(const std::string& prefix, bool include_self) const {
  NamedModules all;
  // If this module is in no shared pointer, the one for it owns nothing.
  if (include_self) all.push_back({prefix, Pointer(weak_from_this().lock(), const_cast<Module*>(this))});
  for (const auto& [name, child] : children_)
    std::ranges::move(child->named_modules(prefix.empty() ? name : str(prefix, '.', name)), std::back_inserter(all));
  return all;
}

void Module::train(bool on) {
  mirror().train(on);
  for (const auto& [name, child] : children_) child->train(on);  // It may be overridden.
}

void Module::save(serialize::Archive& archive) const {
  for (const auto& [name, tensor] : mirror().state_dict()) archive.write(name, tensor);
}

// An archive may hold more than this module, but must hold all of it.
void Module::load(serialize::Archive& archive) {
  tare::nn::NamedTensors found = mirror().state_dict();
  for (auto& [name, tensor] : found) tensor = archive.at(name);
  mirror().load_state_dict(found, /*strict=*/true, archive.site());
}

Module::Pointer Module::clone(const optional<Device>& /*device*/, CallSite /*site*/) const {
  AT_ERROR(name(), " cannot be cloned; derive it from torch::nn::Cloneable<", name(), ">");
}

void Module::detach_copy(Module& copy, const std::function<void()>& reset, const optional<Device>& device,
                         CallSite site) const {
  copy.children_.clear();
  copy.registered_.clear();
  copy.mirror_ = std::make_shared<detail::Mirror>();
  reset();
  for (const auto list : {&Module::named_parameters, &Module::named_buffers}) {
    const NamedTensors targets = (copy.*list)(true);
    for (const auto& [key, source] : (this->*list)(true)) {
      TORCH_CHECK(targets.contains(key), "the clone of ", name(), " has no '", key, "'; register it in reset()");
      const Tensor values = source.detach(site).to(device.value_or(source.device()), false, /*copy=*/true, site);
      targets[key].set_data(values, site);
      targets[key].requires_grad_(source.requires_grad());
    }
  }
  copy.train(is_training());
}

std::ostream& operator<<(std::ostream& out, const Module& module) {
  print_tree(out, module, "");
  return out;
}

}  // namespace torch::nn
