#include <tare/inspect/names.hpp>

#include "autograd/src/tensor_impl.hpp"

namespace tare::memory {

using namespace detail;

namespace {

std::string in_scope(const std::string& name) {
  return scope_label != nullptr ? (*scope_label)->name + "/" + name : name;
}

}  // namespace

Tensor named(const std::string& name, Tensor tensor) {
  TensorImpl& impl = impl_of(tensor);
  Label label = impl.label ? *impl.label : Label();
  label.name = in_scope(name);
  replace_tracked(impl.label, std::make_shared<Label>(std::move(label)));
  return tensor;
}

std::string name_of(const Tensor& tensor) {
  const auto& label = impl_of(tensor).label;
  return label ? label->name : "";
}

NameScope::NameScope(const std::string& name)
    : label_(std::make_shared<Label>(Label{in_scope(name)})), outer_(std::exchange(scope_label, &label_)) {}
NameScope::~NameScope() { scope_label = outer_; }

}  // namespace tare::memory
