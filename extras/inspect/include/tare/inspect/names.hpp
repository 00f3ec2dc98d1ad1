// Names for explanations. A module names its own parameters and buffers.
#pragma once

#include <memory>
#include <string>

#include <tare/autograd/tensor.hpp>
#include <tare/base/state_guard.hpp>

namespace tare {

namespace memory {

/// Names the tensor, within the current NameScope, and returns it.
Tensor named(const std::string& name, Tensor tensor);
/// Empty if it has none.
std::string name_of(const Tensor& tensor);

/// Names every tensor that this thread makes until the end of the scope. Nested ones give "fold 2/validation".
class NameScope {
 public:
  [[nodiscard]] explicit NameScope(const std::string& name);

 private:
  detail::StateGuard guard_;
};

}  // namespace memory
}  // namespace tare
