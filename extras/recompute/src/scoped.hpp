#pragma once

#include <type_traits>
#include <utility>

namespace tare::detail {

/// Gives a variable another value until the end of the scope.
template <class T>
class Scoped {
 public:
  Scoped(T& variable, std::type_identity_t<T> value)
      : variable_(variable), previous_(std::exchange(variable, std::move(value))) {}
  Scoped(const Scoped&) = delete;
  Scoped& operator=(const Scoped&) = delete;
  ~Scoped() { variable_ = std::move(previous_); }

 private:
  T& variable_;
  T previous_;
};

}  // namespace tare::detail
