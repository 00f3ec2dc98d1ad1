#include <map>
#include <thread>

#include "base/internal/poison.hpp"
#include "memory/internal/settings.hpp"
#include "tests/support/joining_thread.hpp"
#include "tests/support/support.hpp"

TEST_CASE("a freed tensor stays reserved until the cache is emptied") {
  const FreshSim sim;
  Tensor block = sim.bytes(3_MiB + 1);
  CHECK(sim.allocated() == 3_MiB + 512);
  CHECK(sim.reserved() == 20_MiB);
  block.reset();
  CHECK(sim.allocated() == 0);
  CHECK(sim.reserved() == 20_MiB);
  CHECK(memory::max_allocated(sim.device) == 3_MiB + 512);
  memory::reset_peak(sim.device);
  CHECK(memory::max_allocated(sim.device) == 0);
  memory::empty_cache();
  CHECK(sim.reserved() == 0);
}

TEST_CASE("each pool has its own statistics, and the summary shows them") {
  const FreshSim sim;
  memory::set_allocator_settings(sim.device, "max_split_size_mb:32");
  const std::vector<Tensor> blocks = {sim.bytes(1000), sim.bytes(3_MiB), sim.bytes(40_MiB)};
  const memory::Stats stats = memory::stats(sim.device);
  CHECK(stats.small_pool.allocated.current == 1024);
  CHECK(stats.small_pool.requested.current == 1000);
  CHECK(stats.small_pool.inactive_split.current == 2_MiB - 1024);
  CHECK(stats.large_pool.reserved.current == 60_MiB);
  CHECK(stats.large_pool.inactive_split.peak == 17_MiB);
  CHECK(stats.inactive_split_blocks.current == 2);
  CHECK(stats.allocations.current == 3);
  CHECK(stats.oversize_allocations.current == 1);
  CHECK(stats.oversize_segments.current == 1);
  CHECK_THAT(memory::summary(sim.device), says("sim:1, capacity 1.00 GiB") && says("62.0 MiB") && says("17.0 MiB"));
}

TEST_CASE("running out names the op and the line, and the program goes on") {
  const FreshSim sim(40_MiB);
  const Tensor held = tare::zeros({6, 1024, 1024}, sim.device);
  CHECK_THROWS_WITH(held.exp(), says("out of memory on sim:1: exp at " + line_at(0) + " asked for 24.0 MiB"));
  try {
    held + 1;
    FAIL("48 MiB fitted into 40");
  } catch (const tare::OutOfMemoryError& error) {
    CHECK(error.device() == sim.device);
    CHECK(error.figures().requested == 24_MiB);
    CHECK(error.figures().allocated == 24_MiB);
  }
  CHECK((held[0][0] + 1).sum().item<int>() == 1024);
}

TEST_CASE("a lower capacity or fraction binds even when the cache could serve") {
  const FreshSim sim;
  sim.bytes(100_MiB);
  memory::set_capacity(sim.device, 50_MiB);
  CHECK_THROWS_AS(sim.bytes(60_MiB), tare::OutOfMemoryError);
  memory::set_memory_fraction(sim.device, 0.5);
  CHECK_THROWS_WITH(sim.bytes(30_MiB), says("capacity 25.0 MiB"));
}

TEST_CASE("a block used on another stream waits for that stream") {
  const FreshSim sim;
  const tare::Stream side = tare::new_stream(sim.device);
  Tensor block = sim.bytes(20_MiB);
  const void* address = block.data_ptr();
  block.record_stream(side);
  block.reset();
  CHECK(memory::stats(sim.device).active.current == 20_MiB);
  const Tensor other = sim.bytes(20_MiB);
  CHECK(other.data_ptr() != address);
  side.synchronize();
  CHECK(sim.bytes(20_MiB).data_ptr() == address);
  const tare::StreamGuard guard(side);
  CHECK(sim.bytes(20_MiB).data_ptr() != address);
}

TEST_CASE("the cpu keeps a small cache, and gives a large block back at once") {
  memory::empty_cache();
  const std::size_t before = memory::reserved(kCPU);
  tare::empty(100 << 20, tare::kUInt8);
  CHECK(memory::reserved(kCPU) == before);
  {
    std::vector<Tensor> many(200);
    for (Tensor& one : many) one = tare::empty(1 << 20, tare::kUInt8);
  }
  CHECK(memory::reserved(kCPU) - before == 64_MiB);
  CHECK_THROWS_WITH(tare::empty(std::int64_t{1} << 55), says("the host has no more memory"));
}

TEST_CASE("a loop's large blocks on the cpu keep what is written to them, and count only while they live") {
  memory::empty_cache();
  const std::size_t before = memory::reserved(kCPU);
  for (int round = 1; round < 10; ++round) {
    const Tensor a = tare::full({33, 1 << 20}, round, tare::kUInt8);
    const Tensor b = tare::zeros_like(a);
    CHECK(memory::reserved(kCPU) - before < 67_MiB);
    CHECK((a.narrow(1, 0, 9) - b.narrow(1, 0, 9)).sum().item<int>() == 33 * 9 * round);
  }
  CHECK(memory::reserved(kCPU) - before < 1_MiB);
}

TEST_CASE("threads that allocate and free each other's blocks never overlap") {
  const FreshSim sim;
  std::vector<std::vector<Tensor>> kept(4, std::vector<Tensor>(16));
  for (int round = 0; round < 2; ++round) {
    std::vector<JoiningThread> threads;
    for (unsigned t = 0; t < kept.size(); ++t) {
      threads.emplace_back([&, t] {
        std::mt19937 random(t);
        for (int i = 0; i < 3000; ++i)
          kept[(t + round) % 4][random() % 16] = sim.bytes(1 + random() % (1 << random() % 23));
      });
    }
  }
  std::map<const char*, std::size_t> blocks;
  for (const auto& list : kept) {
    for (const Tensor& block : list) blocks[static_cast<char*>(block.data_ptr())] = block.nbytes();
  }
  REQUIRE(blocks.size() == 64);
  const char* end = nullptr;
  for (const auto& [start, bytes] : blocks) CHECK(std::exchange(end, start + bytes) <= start);
  kept.clear();
  CHECK(memory::stats(sim.device).inactive_split.current == 0);
}

TEST_CASE("a list of divisions rounds each range as PyTorch 2.10 does") {
  const auto settings = tare::detail::AllocatorSettings::parse("roundup_power2_divisions:[256:1, 512:2, 1024:4, >:8]");
  CHECK(settings.round(300_MiB + 1) == 300_MiB + 512);
  CHECK(settings.round(513_MiB) == 768_MiB);
  CHECK(settings.round(1025_MiB) == 1280_MiB);
  CHECK(settings.round(2049_MiB) == 2304_MiB);
}

TEST_CASE("bad settings, sizes and devices are refused") {
  for (const char* settings : {"max_split_size_mb:19", "max_split_size_mb", "roundup_power2_divisions:3",
                               "roundup_power2_divisions:[4:2", "garbage_collection_threshold:1"}) {
    CHECK_THROWS_AS(memory::set_allocator_settings(kSim, settings), tare::Error);
  }
  for (const char* size : {"", "GiB", "-1", "1,5g", "8 parsecs", "99999999t"}) {
    CHECK_THROWS_AS(memory::parse_bytes(size), tare::Error);
  }
  for (const char* name : {"gpu", "sim:", "sim:-1", "sim:16", "cpu:1"})
    CHECK_THROWS_AS(tare::Device(name), tare::Error);
  CHECK_THROWS_WITH(tare::new_stream(kCPU), says("use sim"));
}

TEST_CASE("sizes are read as people type them") {
  for (const char* size : {"8GiB", "8 GB", "8g", "8192 mb", "8589934592"}) CHECK(memory::parse_bytes(size) == 8_GiB);
  CHECK(memory::parse_bytes("1.5 KiB") == 1536);
  CHECK(memory::format_bytes(11_MiB) == "11.0 MiB");
}

#ifdef TARE_ASAN
TEST_CASE("a cached block is poisoned, on the cpu and on sim") {
  const tare::Device device = GENERATE(tare::Device(kCPU), tare::Device(kSim));
  Tensor tensor = tare::ones(GENERATE(10, 1'000'000), device);
  const float* const last = tensor.data_ptr<float>() + tensor.numel() - 1;
  CHECK(__asan_address_is_poisoned(last) == 0);
  tensor.reset();
  CHECK(__asan_address_is_poisoned(last) != 0);
}
#endif

TEST_CASE("every setting of PyTorch's is modelled, or named as ignored") {
  using tare::detail::AllocatorSettings;
  const FreshSim sim(100_MiB);
  memory::set_allocator_settings(sim.device, "large_segment_size_mb:32,per_process_memory_fraction:0.5");
  const Tensor medium = sim.bytes(2_MiB);
  CHECK(sim.reserved() == 32_MiB);
  CHECK(failure_of([&] { sim.bytes(40_MiB); }).figures().capacity == 50_MiB);
  memory::set_allocator_settings(sim.device, "");
  CHECK(sim.bytes(40_MiB).defined());

  CHECK_THROWS_WITH(AllocatorSettings::parse("max_split_size_mb:24,large_segment_size_mb:32"), says("at least 32"));
  CHECK(AllocatorSettings::parse("backend:native").ignored.empty());
  for (const std::string key : {"release_lock_on_cudamalloc", "release_lock_on_hipmalloc", "throw_on_cudamalloc_oom",
                                "pinned_use_background_threads", "graph_capture_record_stream_reuse"})
    CHECK(AllocatorSettings::parse(key + ":True").ignored == std::vector{key});
}
