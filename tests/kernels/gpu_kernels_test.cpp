// The paths of the GPU's kernels that only large or awkward jobs take. The CPU's kernels give the expected values.
#include "tests/support/support.hpp"

TEST_CASE("element-wise work in packs of eight equals the cpu's, for each dtype, layout and remainder") {
  const tare::Device device = EACH_GPU();
  const tare::Dtype dtype = GENERATE(tare::kFloat32, tare::kFloat16, tare::kBFloat16);
  const Tensor numbers = tare::randint(-9, 9, {70'001}).to(dtype);
  const auto results = [](const Tensor& all) {
    const Tensor cube = all.slice(0, 0, 4 * 16 * 24).view({4, 16, 24});
    const Tensor row = all.slice(0, 8, 32);
    const Tensor column = all.slice(0, 3, 19).view({16, 1});
    const Tensor written = cube.clone();
    written.slice(2, 8, 16).mul_(2);
    written.slice(2, 4, 12).add_(1);
    tare::Tensors outcomes = {all * all,
                              all.slice(0, 1) + 1,
                              cube + row,
                              cube * column,
                              cube - all[5],
                              written,
                              cube.transpose(0, 1).contiguous(),
                              cube.transpose(1, 2) + 0,
                              tare::where(cube > 0, cube, row),
                              cube + cube.to(tare::kInt64),
                              cube + row.to(tare::kFloat32),
                              tare::full_like(all, 3)};
    for (Tensor& one : outcomes) one = one.to(tare::kFloat32).cpu().flatten();
    return tare::cat(outcomes);
  };
  CHECK(results(numbers.to(device)).equal(results(numbers)));
}

TEST_CASE("a scatter sums long runs of one index, and the last of a run wins an assignment") {
  const tare::Device device = EACH_GPU();
  const std::int64_t count = GENERATE(33, 40, 1000, 5000);
  const Tensor index = (tare::randint(8, {count, 1}) - 4).clamp_min(0).expand({count, 3});
  const Tensor values = tare::randint(9, {count, 3}).to(tare::kFloat32);
  const Tensor start = tare::ones({5, 3});
  CHECK(floats(start.to(device).scatter_add(0, index.to(device), values.to(device))) ==
        floats(start.scatter_add(0, index, values)));
  CHECK(floats(start.to(device).scatter(0, index.to(device), values.to(device))) ==
        floats(start.scatter(0, index, values)));
}

TEST_CASE("sums in float stay exact for small integers, and a norm does not overflow") {
  const tare::Device device = EACH_GPU();
  CHECK(tare::ones(3'000'000, device).sum().item<double>() == 3e6);
  CHECK(tare::tensor({1.0, HUGE_VAL, 2.0}, device).sum().item<double>() == HUGE_VAL);
  CHECK(tare::tensor({3e30, -4e30, 1.0}, device).norm().item<double>() == Approx(5e30));
  CHECK(tare::tensor({3e12, 4e11}, device).norm().item<double>() == Approx(3.02654919e12));
  CHECK(tare::tensor({-3e38, 3e38}, device).std(Shape{}, /*unbiased=*/false).item<double>() == Approx(3e38));
}

TEST_CASE("one step of many parameters, of several sizes, dtypes and ages, equals the cpu's") {
  const auto trained = [](tare::Device device) {
    tare::Tensors parameters;
    for (std::int64_t i = 0; i < 120; ++i) {
      const auto options = tare::dtype(i == 70 ? tare::kFloat64 : tare::kFloat32).device(device);
      parameters.push_back(tare::linspace(-1, 1, i == 9 ? 5000 : i % 7, options).requires_grad_());
    }
    tare::optim::AdamW optimizer(parameters, tare::optim::AdamWOptions(0.1).amsgrad(true));
    for (std::size_t step = 0; step < 3; ++step) {
      optimizer.zero_grad();
      for (std::size_t i = step % 2; i < parameters.size(); ++i) (parameters[i] - 3).square().sum().backward();
      optimizer.step();
    }
    for (Tensor& one : parameters) one = one.detach().to(kCPU, tare::kFloat32);
    return tare::cat(parameters);
  };
  CHECK(trained(EACH_GPU()).allclose(trained(kCPU), 1e-5, 1e-6));
}
