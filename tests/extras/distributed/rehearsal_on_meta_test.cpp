// What needs no MPI: one rank of several, on meta.
#include <tare/distributed.hpp>
#include <tare/tare.hpp>

#include "tests/support/support.hpp"

using tare::distributed::DataParallel;
using tare::distributed::World;

TEST_CASE("buckets cost as much as the gradients, unless those are views of them, and split state is one part") {
  const bool is_lean = GENERATE(false, true);
  const tare::Device device(tare::kMeta, 3);
  const tare::DefaultDeviceGuard on_meta(device);
  const World world = World::rehearsal(8, 5);
  nn::Sequential model;
  for (int i = 0; i < 5; ++i) model.push_back(nn::Linear(2560, 1024, {.bias = false}));  // 10 MiB each.
  const DataParallel parallel(model, world, {.gradient_as_bucket_view = is_lean});
  CHECK(memory::allocated(device) == 100_MiB);
  CHECK(memory::stats(device).allocations.current == 5 + 3);  // Buckets close at 1 MiB, and then at 25: 10 + 30 + 10.
  CHECK_THAT(to_string(memory::explain(device)), says("DataParallel's gradient bucket"));

  tare::optim::Adam optimizer(model.parameters());
  if (is_lean) split_state(optimizer, world);
  const std::size_t before = world.bytes_sent();
  Tensor loss = tare::zeros({});
  for (const nn::Module& layer : model) loss = loss + layer(tare::ones(2560)).sum();
  std::exchange(loss, {}).backward();
  optimizer.step();
  const memory::Stats stats = memory::stats(device);
  CHECK(stats.requested.current == (is_lean ? 50_MiB + 50_MiB + 100_MiB / 8 : 50_MiB + 100_MiB + 100_MiB));
  // Round a ring of 8, 7/8 of the bytes go twice for the gradients, and once more for the updated weights.
  CHECK(static_cast<double>(world.bytes_sent() - before) == Approx(50_MiB * 7.0 / 8 * (is_lean ? 3 : 2)).margin(16));
}

TEST_CASE("a rehearsal and DataParallel refuse what they cannot do") {
  const World world = World::rehearsal(2);
  CHECK_THROWS_WITH(World::rehearsal(2, 2), says("the rank is 2 of 2"));
  CHECK_THROWS_WITH(world.all_reduce(tare::ones(2)), says("use meta"));
  nn::Linear model(2, 2);
  model.to(tare::kMeta);
  CHECK_THROWS_WITH(DataParallel(model, world, {.bucket_cap_mb = 0}), says("bucket_cap_mb is 0"));
  const DataParallel parallel(model, world);
  CHECK_THROWS_WITH(DataParallel(model, world), says("another DataParallel"));
  model.to(tare::kFloat64);
  CHECK_THROWS_WITH(model.bias.sum().backward(), says("has been moved or converted"));
  CHECK_THROWS_WITH(tare::data::DataLoader(tare::data::TensorDataset(tare::ones(2)), {.share = {2, 2}}),
                    says("number 2 of 2"));
}
