#pragma once

#include "tensor/internal/array.hpp"

namespace tare::detail {

/// Throws if there is one. `role` is as in "the NaN is in its result".
void refuse_nan(const Array& values, const char* role);

/// For an op's result. A derivative may make NaNs that it then masks, so the engine checks only what it returns.
inline void check_result(const Array& result) {
  if (thread_state().checks_for_nan && !current_origin.backward) refuse_nan(result, "its result");
}

}  // namespace tare::detail
