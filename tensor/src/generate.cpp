#include "tensor/src/generate.hpp"

#include <atomic>

#include <tare/tensor/random.hpp>

#include "tensor/src/copy.hpp"
#include "tensor/src/layout.hpp"

namespace tare {
namespace {

constinit std::atomic<std::uint64_t> random_state{0};

}  // namespace

void manual_seed(std::uint64_t seed) { random_state = detail::compute::seeded_bits(seed).state; }

namespace detail::compute {

RandomBits seeded_bits(std::uint64_t seed) { return {mix_bits(seed)}; }

RandomBits draw_bits(std::uint64_t count) { return {random_state.fetch_add(count * RandomBits::kStep)}; }

void generate(const Array& out, Sequence sequence) {
  require_writable(out);
  if (out.numel() == 0) return;
  sequence.count = out.numel();
  if (sequence.kind != Sequence::Kind::Ramp && sequence.kind != Sequence::Kind::IntegerRamp) {
    sequence.bits = draw_bits(Sequence::kDrawsPerElement * out.numel());
  }
  backend_of(out.device()).generate(sequence, strided(out));
}

void shuffle(std::span<std::int64_t> values, RandomBits bits) {
  for (std::size_t i = 0; i < values.size(); ++i) std::swap(values[i], values[bits[i] % (i + 1)]);
}

}  // namespace detail::compute
}  // namespace tare
