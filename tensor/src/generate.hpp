#pragma once

#include "kernels/src/sequence.hpp"
#include "tensor/src/array.hpp"

namespace tare::detail::compute {

/// Claims the next `count` draws of the random stream.
RandomBits draw_bits(std::uint64_t count);
/// The start of the stream that `manual_seed(seed)` would give.
RandomBits seeded_bits(std::uint64_t seed);

/// Fills `out` in the order of its indices, whatever its layout. A random sequence claims its own draws.
void generate(const Array& out, Sequence sequence);

/// 0 to count - 1 in a random order, as int64 on the cpu.
Array permutation(std::int64_t count, RandomBits bits);

}  // namespace tare::detail::compute
