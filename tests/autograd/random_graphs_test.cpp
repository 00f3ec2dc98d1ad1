// What must hold for any program, tried on seeded random ones.
#include <map>

#include "memory/internal/caching_allocator.hpp"
#include "memory/internal/simulated_driver.hpp"
#include "tests/support/random_program.hpp"

namespace {

using tare::detail::Allocation;
using tare::detail::Block;

/// No two overlap, each lies in a chain that tiles its segment with no free neighbours, and the statistics are their
/// sums.
bool is_sound(const tare::detail::CachingAllocator& allocator, const std::vector<Allocation>& live) {
  std::map<const char*, std::size_t> by_address;
  std::size_t allocated = 0;
  std::size_t requested = 0;
  for (const Allocation& one : live) {
    by_address[static_cast<const char*>(one.data)] = one.size;
    allocated += one.size;
    requested += one.bytes;
    const Block* block = one.block;
    while (block->previous != nullptr) block = block->previous;
    if (one.size < one.bytes || one.block->is_free() || block->offset != 0) return false;
    for (; block->next != nullptr; block = block->next) {
      if (block->next->offset != block->offset + block->size || block->next->previous != block) return false;
      if (block->is_free() && block->next->is_free()) return false;
    }
  }
  const char* end = nullptr;
  for (const auto& [start, size] : by_address) {
    if (start < std::exchange(end, start + size)) return false;
  }
  const memory::Stats stats = allocator.stats();
  const std::size_t reserved = stats.reserved.current;
  return by_address.size() == live.size() && stats.allocated.current == allocated &&
         stats.requested.current >= requested &&
         stats.small_pool.reserved.current + stats.large_pool.reserved.current == reserved &&
         reserved <= allocator.capacity() && stats.active.current >= allocated &&
         stats.active.current + stats.inactive_split.current <= reserved;
}

}  // namespace

TEST_CASE("whatever is asked of an allocator, its blocks never overlap, its figures add up, and all merges back") {
  using tare::detail::SimulatedDriver;
  const std::string settings =
      GENERATE("", "expandable_segments:True", "max_split_size_mb:21", "roundup_power2_divisions:4");
  tare::detail::CachingAllocator allocator(
      kSim, std::make_unique<SimulatedDriver>(150_MiB, SimulatedDriver::Backing::HostMemory));
  allocator.set_settings(tare::detail::AllocatorSettings::parse(settings));
  std::mt19937 random(GENERATE(1, 2));
  std::vector<Allocation> live;
  int failures = 0;
  for (int event = 0; event < 1500; ++event) {
    const auto kind = random() % 20;
    if (kind < 10 || live.empty()) {
      try {
        const std::size_t most = std::size_t{1} << (8 + random() % 19);
        live.push_back(allocator.allocate(1 + random() % most, random() % 8 == 0 ? 1 : 0));
      } catch (const tare::OutOfMemoryError&) {
        ++failures;
      }
    } else if (kind < 19) {
      std::swap(live[random() % live.size()], live.back());
      if (kind == 18) allocator.record_stream(live.back(), 2);
      allocator.free(live.back());
      live.pop_back();
    } else {
      random() % 2 == 0 ? allocator.synchronize(2) : allocator.empty_cache();
    }
    REQUIRE(is_sound(allocator, live));
  }
  for (const Allocation& one : live) allocator.free(one);
  allocator.empty_cache();
  const memory::Stats stats = allocator.stats();
  CHECK(failures > 0);
  CHECK(stats.reserved.current + stats.active.current + stats.inactive_split.current + stats.requested.current == 0);
}

TEST_CASE("random graphs over views and writes in place match finite differences") {
  const tare::Device device = EACH_DEVICE();
  for (unsigned seed = 0; seed < 40; ++seed) {
    INFO("seed " << seed);
    const RandomProgram program(seed, 12, 5, tare::dtype(tare::kFloat64).device(device));
    program(program.leaves).backward();
    tare::Tensors ahead;
    tare::Tensors behind;
    double slope = 0;
    for (const Tensor& leaf : program.leaves) {
      const Tensor direction = tare::randn_like(leaf);
      ahead.push_back(leaf + 1e-6 * direction);
      behind.push_back(leaf - 1e-6 * direction);
      if (leaf.grad().defined()) slope += (leaf.grad() * direction).sum().item<double>();
    }
    const double rise = program(ahead).item<double>() - program(behind).item<double>();
    CHECK(slope == Approx(rise / 2e-6).epsilon(1e-5).margin(1e-8));
  }
}

TEST_CASE("on random graphs cpu and sim agree in every bit, and sim and meta in every figure") {
  for (unsigned seed = 0; seed < 40; ++seed) {
    INFO("seed " << seed);
    const auto run = [&](tare::Device device) {
      memory::empty_cache(device);
      memory::reset_peak(device);
      const Floats gradients = RandomProgram(seed, 20, 40 + 100 * seed, device).gradients();
      const memory::Stats stats = memory::stats(device);
      return std::pair(gradients, std::vector{stats.allocated.peak, stats.reserved.peak, stats.inactive_split.peak});
    };
    const auto [gradients, peaks] = run({kSim, 3});
    CHECK((run(kCPU).first == gradients));
    CHECK(run({tare::kMeta, 3}).second == peaks);
  }
}
