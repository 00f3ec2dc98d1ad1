#include "kernels/src/backend.hpp"

#include "kernels/src/cpu/cpu_backend.hpp"
#include "memory/src/fail.hpp"

namespace tare::detail {

// No tensor exists on a device without an allocator, so only cpu and sim come here.
Backend& backend_of(Device /*device*/) {
  static constinit CpuBackend cpu;
  return cpu;
}

void fail_index(std::int64_t index, std::int64_t limit) {
  fail("the index {} is out of range for size {}; it must be at least 0 and below {}", index, limit, limit);
}

}  // namespace tare::detail
