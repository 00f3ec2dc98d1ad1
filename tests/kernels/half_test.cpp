// float16, bfloat16 and int32, which only store: the arithmetic is done in a wider type, and rounded once.
#include <cmath>

#include "tests/support/support.hpp"

namespace {

using tare::kBFloat16;
using tare::kFloat16;
using tare::kFloat32;

/// By the definition of a binary format.
double value_of_bits(unsigned bits, int fraction_bits) {
  const int bias = (1 << (14 - fraction_bits)) - 1;
  const int exponent = static_cast<int>(bits >> fraction_bits);
  const double fraction = std::ldexp(bits & ((1U << fraction_bits) - 1), -fraction_bits);
  return exponent == 0 ? std::ldexp(fraction, 1 - bias) : std::ldexp(1 + fraction, exponent - bias);
}

template <class Narrow>
void check_every_number(int fraction_bits) {
  const unsigned infinity = 0x7fff >> fraction_bits << fraction_bits;
  int wrong = 0;
  for (unsigned bits = 0; bits < infinity; ++bits) {
    const auto value = static_cast<float>(value_of_bits(bits, fraction_bits));
    const auto tie = static_cast<float>((value + value_of_bits(bits + 1, fraction_bits)) / 2);
    wrong += Narrow(value).bits != bits || static_cast<float>(Narrow(-value)) != -value;
    wrong += Narrow(std::nextafter(tie, 0.0F)).bits != bits || Narrow(std::nextafter(tie, INFINITY)).bits != bits + 1;
    wrong += Narrow(tie).bits != bits + bits % 2;
  }
  CHECK(wrong == 0);
  CHECK(static_cast<float>(Narrow(-INFINITY)) == -INFINITY);
  CHECK(std::isnan(static_cast<float>(Narrow(NAN))));
}

/// The op's result and gradients, end to end in float32.
Tensor results_of(const std::function<Tensor(const tare::Tensors&)>& op, tare::Tensors inputs, tare::Dtype dtype) {
  for (Tensor& input : inputs) input = input.to(dtype).detach().requires_grad_();
  const Tensor y = op(inputs);
  CHECK(y.dtype() == dtype);
  const Tensor grad = (tare::arange(y.numel(), y.device()).sin() * 4).round().view(y.sizes());
  tare::Tensors all = tare::autograd::grad({y}, inputs, {grad.to(dtype)});
  all.push_back(y.detach());
  for (Tensor& one : all) one = one.flatten().to(kFloat32);
  return tare::cat(all);
}

}  // namespace

TEST_CASE("every half number converts exactly, and what lies between rounds to the nearest or the even") {
  check_every_number<tare::Half>(10);
  check_every_number<tare::BFloat16>(7);
  CHECK(static_cast<int>(tare::kFloat64) == 4);
}

TEST_CASE("narrow dtypes promote, compare and refuse as in PyTorch") {
  const tare::Device device = EACH_DEVICE();
  const Tensor half = tare::full(2, 0.1, tare::dtype(kFloat16).device(device));
  const Tensor whole = tare::full(2, 2049, tare::dtype(tare::kInt32).device(device));
  CHECK((half + half.to(kBFloat16)).dtype() == kFloat32);
  CHECK((half * tare::ones({}, device) + 1.5 + whole).dtype() == kFloat16);
  CHECK((half == 0.1).all().item<bool>());
  CHECK((half * 5 + whole)[0].item<float>() == 2048);  // The integer is rounded first.
  CHECK((half * 1e5)[0].item<float>() == 10000);       // The plain number is not.
  CHECK(half.to_vector<tare::Half>()[1].bits == 0x2e66);
  CHECK_THROWS_WITH(half.masked_fill(half > 0, -1e9), says("does not fit in float16"));
  CHECK_THAT(to_string(half), says("dtype=float16"));
  CHECK(tare::rand(20000, half.options().dtype(kBFloat16)).max().item<float>() < 1);

  CHECK((whole * (1 << 20)).dtype() == tare::kInt32);
  CHECK((whole * (1 << 20))[0].item<std::int64_t>() == 2049LL * (1 << 20) - (1LL << 32));
  CHECK((whole * 1000000).sum().item<std::int64_t>() == 4'098'000'000);
  CHECK(floats(tare::arange(3.0, device).index_select(0, whole - 2047)) == Floats{2, 2});
}

TEST_CASE("long sums of half numbers neither stall nor overflow") {
  const tare::Device device = EACH_DEVICE();
  const auto options = tare::dtype(GENERATE(kFloat16, kBFloat16)).device(device);
  const Tensor ones = tare::ones(8192, options);
  CHECK(ones.sum().item<float>() == 8192);
  CHECK(ones.dot(ones).item<float>() == 8192);
  CHECK(ones.cumsum(0)[-1].item<float>() == 8192);
  CHECK((ones * 512).mean().item<float>() == 512);
  CHECK((ones * 512).slice(0, 0, 4096).norm().item<float>() == 32768);
  const Tensor first = tare::zeros(8192, options.dtype(tare::kInt64));
  CHECK(tare::zeros(1, options).scatter_add(0, first, ones).item<float>() == 8192);
  CHECK(tare::nll_loss(-(ones * 64).unsqueeze(1), first).item<float>() == 64);
}

TEST_CASE("a half kernel gives the float32 result rounded once, though its work is cut into parts") {
  using In = const tare::Tensors&;
  struct Case {
    const char* name;
    std::vector<Shape> shapes;
    std::function<Tensor(In)> op;
  };
  const Case cases[] = {
      {"linear", {{2100, 40}, {300, 40}, {300}}, [](In x) { return tare::linear(x[0], x[1], x[2]); }},
      {"transposed", {{24, 2100}, {24, 300}}, [](In x) { return x[0].t().mm(x[1]); }},
      {"batch", {{70, 80, 9}, {70, 90, 12}}, [](In x) { return x[0].bmm(x[1].slice(2, 1, 10).transpose(1, 2)); }},
      {"conv", {{50, 3, 40, 40}, {4, 3, 3, 3}, {4}}, [](In x) { return tare::conv2d(x[0], x[1], x[2], 1, 1); }},
      {"max pool", {{50, 6, 40, 40}}, [](In x) { return tare::max_pool2d(x[0], 3, 2); }},
      {"upsample",
       {{50, 3, 20, 20}},
       [](In x) {
         return tare::upsample_bilinear2d(x[0], {50, 50}, false);
       }},
      {"layer norm", {{3000, 130}, {130}, {130}}, [](In x) { return tare::layer_norm(x[0], 130, x[1], x[2]); }},
      {"batch norm", {{9, 4, 50}, {4}, {4}}, [](In x) { return tare::batch_norm(x[0], x[1], x[2], {}, {}, true); }}};
  const tare::Dtype dtype = GENERATE(kFloat16, kBFloat16);
  for (const Case& one : cases) {
    tare::Tensors inputs;
    for (const Shape& shape : one.shapes) inputs.push_back(tare::randn(shape).to(dtype));
    INFO(one.name << " in " << dtype);
    const double half_of_last_bit = dtype == kFloat16 ? 0x1p-11 : 0x1p-8;
    CHECK(results_of(one.op, inputs, dtype).allclose(results_of(one.op, inputs, kFloat32), half_of_last_bit, 2e-3));
  }
  const Tensor logits = tare::randn({3000, 130}).to(dtype);
  CHECK(logits.log_softmax(1).equal(logits.to(kFloat32).log_softmax(1).to(dtype)));
}

TEST_CASE("a model of half weights takes the steps that a float32 one takes, to its precision") {
  const tare::Device device = EACH_DEVICE();
  const auto trained = [&](tare::Dtype dtype) {
    tare::manual_seed(0);
    nn::Sequential model{nn::Linear(4, 8, {.bias = false}), nn::BatchNorm1d(8), nn::Tanh(), nn::Linear(8, 1)};
    model.to(device, dtype);
    const Tensor x = tare::randn({16, 4}).to(device, dtype);
    tare::optim::SGD optimizer(model.parameters(), tare::optim::SGDOptions(0.1).momentum(0.9));
    for (int step = 0; step < 3; ++step) {
      optimizer.zero_grad();
      (model(x) - 1).square().mean().backward();
      optimizer.step();
    }
    return tare::tensor(state_of(model));
  };
  CHECK(trained(kFloat16).allclose(trained(kFloat32), 0, 4e-3));
}
