#pragma once

#include <span>

#include "kernels/src/sequence.hpp"
#include "tensor/src/array.hpp"

namespace tare::detail::compute {

/// Claims the next `count` draws of the random stream.
RandomBits draw_bits(std::uint64_t count);
/// The start of the stream that `manual_seed(seed)` would give.
RandomBits seeded_bits(std::uint64_t seed);

/// Fills `out` in the order of its indices, whatever its layout. A random sequence claims its own draws.
void generate(const Array& out, Sequence sequence);

/// Uses one draw for each value.
void shuffle(std::span<std::int64_t> values, RandomBits bits);

}  // namespace tare::detail::compute
