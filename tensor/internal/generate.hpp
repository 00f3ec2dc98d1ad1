#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "kernels/internal/sequence.hpp"
#include "tensor/internal/array.hpp"

namespace tare::detail::compute {

/// The state of the stream that this thread draws from.
std::atomic<std::uint64_t>& random_state();

/// The random numbers that some work drew, so that it can be given the same when it runs again.
struct Draws {
  std::mutex mutex;
  std::vector<RandomBits> starts;
  bool is_complete = false;  ///< Whether the first run is over.
};

/// Makes the thread note its draws in `draws`, or repeat those that are there, whatever other threads draw meanwhile.
void note_draws(ThreadState& state, const std::shared_ptr<Draws>& draws);
void repeat_draws(ThreadState& state, const std::shared_ptr<Draws>& draws);

/// Claims the next `count` draws of the random stream.
RandomBits draw_bits(std::uint64_t count);
/// The start of the stream that `manual_seed(seed)` would give.
RandomBits seeded_bits(std::uint64_t seed);

/// Fills `out` in the order of its indices, whatever its layout. A random sequence claims its own draws.
void generate(const Array& out, Sequence sequence);

/// Uses one draw for each value.
void shuffle(std::span<std::int64_t> values, RandomBits bits);

}  // namespace tare::detail::compute
