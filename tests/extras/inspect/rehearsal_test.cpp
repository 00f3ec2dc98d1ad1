#include <tare/tare.hpp>

#include "tests/support/deep_models.hpp"

using tare::kMeta;

TEST_CASE("a leak far larger than the host is explained on meta") {
  const Tensor weight = tare::ones({16384, 16384}, kMeta).requires_grad_();
  const auto error = failure_of([&] {
    for (std::vector<Tensor> losses;;) losses.push_back(weight.tanh().sum());
  });
  CHECK(error.figures().capacity == 80_GiB);
  CHECK(error.explanation().cause == memory::Explanation::Cause::Leak);
  CHECK(error.explanation().holders.at(0).count == 78);
}

TEST_CASE("the largest batch fits on sim, and no larger one does") {
  const std::size_t capacity = GENERATE(1_MiB, 8_MiB, 30_MiB, 50_MiB);
  const std::int64_t largest = memory::largest_batch(capacity, [](std::int64_t batch) { train_cnn(batch); });
  const auto fits = [&](tare::Device device, std::int64_t batch) {
    memory::empty_cache(device);
    memory::set_capacity(device, capacity);
    const tare::DefaultDeviceGuard guard(device);
    try {
      train_cnn(batch);
    } catch (const tare::OutOfMemoryError&) {
      return false;
    }
    return true;
  };
  CHECK((largest == 0) == (capacity == 1_MiB));
  CHECK((largest == 0 || fits({kSim, 8}, largest)));
  CHECK_FALSE(fits({kSim, 8}, largest + 1));
  for (std::int64_t batch = largest + 2; batch < 2 * largest; ++batch) REQUIRE_FALSE(fits({kMeta, 8}, batch));
  CHECK(memory::capacity(kMeta) == 80_GiB);
  CHECK_THROWS_WITH(memory::largest_batch(capacity, [](std::int64_t) { tare::ones(1, kCPU); }),
                    says("no tensor on meta"));
}
