#include <algorithm>

#include <tare/nn/containers.hpp>

#include "base/internal/fail.hpp"
#include "nn/src/module_state.hpp"

namespace tare::nn {

std::size_t Sequential::size() const { return state_->children.size(); }

Module& Sequential::operator[](std::size_t index) const {
  if (index >= size()) detail::fail("Sequential has {} layers, so no layer {}; they count from 0", size(), index);
  return *state_->children[index].child.module;
}

void Sequential::replace_child(std::size_t index, Child child) {
  (*this)[index];
  check_child(state_->children[index].name, child);
  state_->children[index].child = std::move(child);
  state_->adopt_tensors_of(state_->children[index]);
}

Sequential Sequential::slice(std::size_t begin, std::size_t end) const {
  Sequential part;
  for (std::size_t i = begin; i < std::min(end, size()); ++i) {
    part.state_->children.push_back(state_->children[i]);
    part.state_->names.insert(state_->children[i].name);
  }
  part.state_->training = is_training();
  return part;
}

Tensor Sequential::compute(const Tensor& x) const {
  Tensor result = x;
  for (const auto& member : state_->children) result = (*member.child.module)(result);
  return result;
}

void Sequential::fail_type(std::size_t index) const {
  const char* type = detail::ModuleState::of((*this)[index]).layer_type;
  detail::fail("layer {} of the Sequential is {}; ask for that type", index,
               type != nullptr ? type : "a module of yours");
}

}  // namespace tare::nn
