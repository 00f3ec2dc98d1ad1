#include <cmath>

#include "tests/peer/cases.hpp"
#include "tests/support/deep_models.hpp"
#include "tests/support/support.hpp"

using tare::kMeta;

namespace {

std::string figures(tare::Device device) {
  const std::string table = memory::summary(device);
  return table.substr(table.find('\n'));
}

}  // namespace

TEST_CASE("meta's statistics equal sim's after every op, forward and backward") {
  const tare::Device sim(kSim, 5);
  const tare::Device meta(kMeta, 5);
  int compared = 0;
  for (const peer::Case& one : peer::all_cases()) {
    if (one.name == "prod_with_zeros") continue;  // Its backward needs more where it finds a zero.
    const auto run = [&](tare::Device device) {
      peer::Inputs inputs;
      for (const auto& shape : one.shapes)
        inputs.push_back(peer::noise(shape, inputs.size() + 1).to(device).requires_grad_());
      const Tensor result = one.op(inputs);
      const std::string after_forward = figures(device);
      if (result.requires_grad()) result.sum().backward();
      return after_forward + figures(device);
    };
    // What is refused, perhaps for its values, would leave the two with different totals.
    try {
      run(kSim);
      run(kMeta);
    } catch (const tare::Error&) {
      continue;
    }
    INFO(one.name);
    REQUIRE(run(meta) == run(sim));
    ++compared;
  }
  CHECK(compared > 270);
}

TEST_CASE("a loop runs unchanged under a default device, with sim's figures, and with expandable segments too") {
  const int index = GENERATE(6, 7);
  const auto run = [&](tare::Device device) {
    memory::set_capacity(device, 1_GiB);
    memory::set_allocator_settings(device, index == 7 ? "expandable_segments:True" : "");
    const tare::DefaultDeviceGuard guard(device);
    std::string all;
    train_cnn(300, [&] { all += figures(device); });
    memory::empty_cache(device);
    CHECK(memory::reserved(device) == 0);
    return all;
  };
  CHECK(run({kMeta, index}) == run({kSim, index}));
  CHECK(tare::zeros(1).is_cpu());
}

TEST_CASE("expandable segments keep their data, and cure a fragmented cache") {
  const FreshSim sim(210_MiB);
  memory::set_allocator_settings(sim.device, "expandable_segments:True");
  Tensor first = sim.bytes(90_MiB).fill_(1);
  const Tensor second = sim.bytes(15_MiB).fill_(2);
  first.reset();
  // Four of the first's pages go back. The fifth is shared with the second.
  const Tensor third = sim.bytes(150_MiB).fill_(3);
  CHECK(sim.reserved() == 200_MiB);
  CHECK(second.min().item<int>() == 2);
  CHECK(second.max().item<int>() == 2);
  CHECK(third[-1].item<int>() == 3);
}

TEST_CASE("values read from meta are NaN, or 0 if they cannot be, and what needs true ones is refused") {
  const Tensor x = tare::ones({2, 2}, "meta");
  const tare::NanGuard guard;
  CHECK(std::isnan(x.sum().item<float>()));
  CHECK(std::isnan(x.to_vector<double>()[3]));
  CHECK(x.argmax().item<int>() == 0);
  CHECK_THAT(to_string(x), says("nan") && says("device=meta:0"));
  CHECK_NOTHROW(x.cpu());
  CHECK_THROWS_WITH(x.equal(x), says("cannot run on meta"));
  CHECK_THROWS_WITH(x.data_ptr<float>(), says("cannot run on meta"));
  CHECK_THROWS_WITH(x + tare::ones(2), says("different devices"));
}
