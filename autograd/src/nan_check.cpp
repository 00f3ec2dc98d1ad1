#include "autograd/internal/nan_check.hpp"

#include <tare/autograd/nan_guard.hpp>

#include "base/internal/fail.hpp"
#include "tensor/internal/compute.hpp"
#include "tensor/internal/copy.hpp"

namespace tare {

NanGuard::NanGuard() : guard_([](detail::ThreadState& state) { state.checks_for_nan = true; }) {}

void detail::refuse_nan(const Array& values, const char* role) {
  if (!is_floating_point(values.dtype()) || values.numel() == 0 || values.device().is_meta()) return;
  // The maximum is NaN if any element is, and takes next to no memory.
  const auto largest = compute::first_element(compute::reduce(Reducer::Max, values, compute::Dims::all())).to<double>();
  if (largest == largest) return;
  fail(
      "the first NaN under the NanGuard is in {}, {} {}; look there for 0 / 0, 0 * inf, inf - inf, the log or root of "
      "a number that is not positive, or an input from before the guard",
      role, values.sizes(), values.dtype());
}

}  // namespace tare
