// An op that autocast has a rule for begins with `if (is_autocasting()) return with_autocast(...)`. The rules, the
// casts and the cache of cast weights are all in autocast.cpp.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <string_view>

#include "autograd/internal/tensor_impl.hpp"

namespace tare::detail {

inline bool is_autocasting() { return thread_state().autocast.is_enabled; }

class WithoutAutocast {
 public:
  WithoutAutocast() {
    if (is_autocasting()) guard_.emplace([](ThreadState& state) { state.autocast.is_enabled = false; });
  }

 private:
  std::optional<StateGuard> guard_;
};

bool has_autocast_rule(std::string_view op);
/// Replaces each of the op's tensors by its cast. Any of them may be null or undefined.
void cast_operands(std::string_view op, std::span<Tensor* const> tensors);
/// The dtype that a reduction gives if it is asked for none. Autocast makes it float32, with no copy of the input.
inline Dtype reduction_dtype(const Tensor& x) { return is_autocasting() && is_half(x.dtype()) ? kFloat32 : x.dtype(); }

/// Calls `function(arguments...)` with the tensors among them cast by the rule for `op`. The ops that it is made of
/// then cast nothing more.
template <class Function, class... Arguments>
auto with_autocast(std::string_view op, const Function& function, Arguments... arguments) {
  const auto if_tensor = []<class T>(T& argument) -> Tensor* {
    if constexpr (std::is_same_v<T, Tensor>) return &argument;
    return nullptr;
  };
  cast_operands(op, std::array{if_tensor(arguments)...});
  const WithoutAutocast inside_the_op;
  return function(arguments...);
}

}  // namespace tare::detail
