#include "tensor/src/generate.hpp"

#include <tare/tensor/random.hpp>

#include "memory/src/fail.hpp"
#include "tensor/src/copy.hpp"
#include "tensor/src/layout.hpp"
#include "tensor/src/tape/tape.hpp"

namespace tare {

void manual_seed(std::uint64_t seed) { detail::compute::random_state = detail::compute::seeded_bits(seed).state; }

namespace detail::compute {

static constinit thread_local DrawScope* innermost_draws = nullptr;

RandomBits seeded_bits(std::uint64_t seed) { return {mix_bits(seed)}; }

RandomBits draw_bits(std::uint64_t count) { return DrawScope::draw(innermost_draws, count); }

DrawScope::DrawScope(Draws& draws, bool repeats)
    : draws_(draws), repeats_(repeats), outer_(std::exchange(innermost_draws, this)) {}
DrawScope::~DrawScope() { innermost_draws = outer_; }

RandomBits DrawScope::draw(DrawScope* scope, std::uint64_t count) {
  if (scope == nullptr) return {random_state.fetch_add(count * RandomBits::kStep)};
  if (!scope->repeats_) return scope->draws_.emplace_back(draw(scope->outer_, count));
  if (scope->next_ == scope->draws_.size())
    fail("run again, it draws more random numbers; it must do the same each time");
  return scope->draws_[scope->next_++];
}

void generate(const Array& out, Sequence sequence) {
  require_writable(out);
  if (out.numel() == 0) return;
  sequence.count = out.numel();
  if (sequence.kind != Sequence::Kind::Ramp && sequence.kind != Sequence::Kind::IntegerRamp) {
    sequence.bits = draw_bits(Sequence::kDrawsPerElement * out.numel());
  }
  const auto kernel = [sequence](const Array& to) { backend_of(to.device()).generate(sequence, strided(to)); };
  tape::launch({.products = 32 * out.numel()}, kernel, out);
}

void shuffle(std::span<std::int64_t> values, RandomBits bits) {
  for (std::size_t i = 0; i < values.size(); ++i) std::swap(values[i], values[bits[i] % (i + 1)]);
}

}  // namespace detail::compute
}  // namespace tare
