#pragma once

#include <atomic>
#include <span>
#include <vector>

#include "kernels/src/sequence.hpp"
#include "tensor/src/array.hpp"

namespace tare::detail::compute {

inline constinit std::atomic<std::uint64_t> random_state{0};

using Draws = std::vector<RandomBits>;

/// Notes this thread's draws, or gives it those again, whatever other threads draw meanwhile.
class DrawScope {
 public:
  DrawScope(Draws& draws, bool repeats);
  DrawScope(const DrawScope&) = delete;
  DrawScope& operator=(const DrawScope&) = delete;
  ~DrawScope();

  static RandomBits draw(DrawScope* scope, std::uint64_t count);

 private:
  Draws& draws_;
  bool repeats_;
  std::size_t next_ = 0;
  DrawScope* outer_;
};

/// Claims the next `count` draws of the random stream.
RandomBits draw_bits(std::uint64_t count);
/// The start of the stream that `manual_seed(seed)` would give.
RandomBits seeded_bits(std::uint64_t seed);

/// Fills `out` in the order of its indices, whatever its layout. A random sequence claims its own draws.
void generate(const Array& out, Sequence sequence);

/// Uses one draw for each value.
void shuffle(std::span<std::int64_t> values, RandomBits bits);

}  // namespace tare::detail::compute
