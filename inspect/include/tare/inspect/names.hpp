// Names for explanations. A module names its own parameters and buffers.
#pragma once

#include <memory>
#include <string>

#include <tare/autograd/tensor.hpp>

namespace tare {

namespace detail {
struct Label;
}

namespace memory {

/// Names the tensor, within the current NameScope, and returns it.
Tensor named(const std::string& name, Tensor tensor);
/// Empty if it has none.
std::string name_of(const Tensor& tensor);

/// Names every tensor that this thread makes until the end of the scope. Nested ones give "fold 2/validation".
class NameScope {
 public:
  [[nodiscard]] explicit NameScope(const std::string& name);
  NameScope(const NameScope&) = delete;
  NameScope& operator=(const NameScope&) = delete;
  ~NameScope();

 private:
  std::shared_ptr<const detail::Label> label_;
  const std::shared_ptr<const detail::Label>* outer_;
};

}  // namespace memory
}  // namespace tare
