#include <algorithm>

#include <tare/autograd/checkpoint.hpp>
#include <tare/nn/sequential.hpp>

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

tare::Tensor tare::checkpoint_sequential(const nn::Sequential& layers, std::int64_t segments, const Tensor& x,
                                         CallSite site) {
  const auto count = static_cast<std::int64_t>(layers.size());
  if (segments < 1 || segments > count) {
    const detail::OpScope scope("checkpoint_sequential", site);
    detail::fail("segments is {}, but must be from 1 to {}, the number of layers", segments, count);
  }
  Tensor result = x;
  for (std::int64_t i = 0; i < segments; ++i) {
    const auto run = [part = layers.slice(count * i / segments, count * (i + 1) / segments),
                      site = detail::intern(site)](const Tensor& input) { return part(input, site); };
    result = i + 1 < segments ? checkpoint(run, {result, site}) : run(result);
  }
  return result;
}
