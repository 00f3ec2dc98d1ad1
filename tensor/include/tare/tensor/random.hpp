#pragma once

#include <cstdint>

namespace tare {

/// Restarts the one random stream that all threads and devices draw from. A program starts as if seeded with 0.
void manual_seed(std::uint64_t seed);

}  // namespace tare
