#include <map>

#include "tests/support/support.hpp"

namespace {

Tensor heads(const Tensor& x) { return x.view({1, 2, 128, 64}); }

}  // namespace

TEST_CASE("under autocast, each op has PyTorch's dtype, and keeps PyTorch's bytes alive") {
  // tests/python/test_autocast.py has the same. w is a weight, x a float32 result, and h a bfloat16 one.
  using In = const Tensor&;
  const std::map<std::string, Tensor (*)(In, In, In)> cases = {
      {"linear", [](In w, In x, In) { return tare::linear(x, w, w[0]); }},
      {"shared_weight", [](In w, In x, In) { return tare::linear(tare::linear(x, w), w); }},
      {"unsaved_weight", [](In w, In x, In) { return tare::linear(x.detach(), w); }},
      {"matmul", [](In, In x, In h) { return x.matmul(h); }},
      {"bmm",
       [](In, In x, In h) {
         return x.view({2, 64, 128}).bmm(h.view({2, 128, 64}));
       }},
      {"conv",
       [](In w, In x, In) {
         return tare::conv2d(x.view({1, 64, 16, 16}), w.view({64, 64, 2, 2}));
       }},
      {"attention", [](In, In x, In h) { return tare::scaled_dot_product_attention(heads(x), heads(h), heads(h)); }},
      {"dot", [](In, In x, In h) { return h.flatten().dot(x.flatten()); }},
      {"exp", [](In, In, In h) { return h.exp(); }},
      {"log", [](In, In, In h) { return h.log(); }},
      {"rsqrt", [](In, In, In h) { return h.rsqrt(); }},
      {"square", [](In, In, In h) { return h.square(); }},
      {"pow", [](In, In, In h) { return h.pow(h); }},
      {"sqrt", [](In, In, In h) { return h.sqrt(); }},
      {"gelu", [](In, In, In h) { return tare::gelu(h); }},
      {"add", [](In, In x, In h) { return h + x; }},
      {"mean", [](In, In, In h) { return h.mean(0); }},
      {"sum", [](In, In, In h) { return h.sum(0); }},
      {"cumsum", [](In, In, In h) { return h.cumsum(0); }},
      {"norm", [](In, In, In h) { return h.norm(); }},
      {"softmax", [](In, In, In h) { return h.softmax(1); }},
      {"layer_norm", [](In w, In, In h) { return tare::layer_norm(h, 128, w[0]); }},
      {"batch_norm", [](In w, In, In h) { return tare::batch_norm(h, w[0], w[1], {}, {}, true); }},
      {"upsample",
       [](In, In, In h) {
         return tare::upsample_nearest2d(heads(h), {8, 8});
       }},
      {"dropout", [](In, In, In h) { return tare::dropout(h, 0.5, true); }},
      {"l1", [](In, In x, In h) { return tare::l1_loss(h, x); }},
      {"cross_entropy", [](In, In x, In h) { return tare::cross_entropy_loss(h, x.argmax(1)); }},
      {"soft_cross_entropy", [](In, In x, In h) { return tare::cross_entropy_loss(h, x); }},
  };
  const FreshSim sim;
  std::istringstream answers(read_file(source_path("tests/data/autocast.expected")));
  std::size_t count = 0;
  std::size_t with_cache = 0;
  std::size_t afterwards = 0;
  for (std::string name, dtype; answers >> name >> dtype >> with_cache >> afterwards; ++count) {
    INFO(name);
    const Tensor w = tare::ones({128, 128}, sim.device).requires_grad_();
    Tensor result;
    {
      const tare::AutocastGuard autocast(tare::kBFloat16);
      result = cases.at(name)(w, w + 1, (w + 2).to(tare::kBFloat16));
      CHECK(sim.allocated() == with_cache);
    }
    CHECK(to_string(result.dtype()) == dtype);
    CHECK(sim.allocated() == afterwards);
    result.sum().backward();
    CHECK(w.grad().dtype() == tare::kFloat32);
  }
  CHECK(count == cases.size());
}

TEST_CASE("guards nest, leave float64 alone, and refuse other dtypes") {
  const Tensor x = tare::ones({2, 2});
  const tare::AutocastGuard outer(tare::kFloat16);
  CHECK(x.to(tare::kFloat64).mm(x.to(tare::kFloat64)).dtype() == tare::kFloat64);
  {
    const tare::AutocastGuard off(tare::kFloat16, /*enabled=*/false);
    CHECK(x.mm(x).dtype() == tare::kFloat32);
  }
  CHECK_THROWS_WITH(tare::AutocastGuard(tare::kInt64), says("float16 or bfloat16"));
  CHECK(x.mm(x).dtype() == tare::kFloat16);
}

TEST_CASE("the scaler skips a step that overflows, and changes its scale as PyTorch's does") {
  const tare::Device device = EACH_DEVICE();
  const Tensor weight = tare::ones({1, 1}, device).requires_grad_();
  tare::optim::SGD optimizer({weight}, 0.25);
  tare::amp::GradScaler scaler({.growth_interval = 2});
  CHECK_THROWS_WITH(scaler.update(), says("call step()"));
  std::vector<double> scales;
  std::vector<bool> steps;
  for (int step = 0; step < 5; ++step) {
    optimizer.zero_grad();
    const tare::AutocastGuard autocast(tare::kFloat16);
    scaler.scale(tare::ones({1, 1}, device).mm(weight).sum()).backward();  // A gradient of 65,536 is too large.
    if (step == 1) scaler.unscale_(optimizer);
    if (step == 1) CHECK_THROWS_WITH(scaler.unscale_(optimizer), says("already"));
    steps.push_back(scaler.step(optimizer));
    scaler.update();
    scales.push_back(scaler.get_scale());
  }
  CHECK(steps == std::vector{false, true, true, false, true});
  CHECK(scales == std::vector<double>{32768, 32768, 65536, 32768, 32768});
  CHECK(weight.item<float>() == 0.25F);
  CHECK_THROWS_WITH(scaler.set_backoff_factor(2), says("backoff_factor is 2"));
}

TEST_CASE("the fused loss has the values and the first and second derivatives of the plain one") {
  const tare::Device device = EACH_DEVICE();
  const auto reduction = GENERATE(tare::Reduction::Mean, tare::Reduction::Sum, tare::Reduction::None);
  const auto options = tare::dtype(tare::kFloat64).device(device).requires_grad(true);
  const Tensor x = tare::randn({3, 25, 6}, options);
  const Tensor weight = tare::randn({11, 6}, options);
  const Tensor drawn = tare::randint(11, {3, 25}, device);
  const Tensor target = drawn.masked_fill(drawn == 2, -100);
  const auto all_of = [&](const Tensor& loss) {
    const tare::Tensors first = tare::autograd::grad({loss.square().sum()}, {x, weight}, {}, true, true);
    const tare::Tensors second = tare::autograd::grad({first[0].sin().sum() + first[1].sum()}, {x, weight});
    return tare::cat(
        {loss.flatten(), first[0].flatten(), first[1].flatten(), second[0].flatten(), second[1].flatten()});
  };
  const Tensor plain = tare::cross_entropy_loss(tare::linear(x, weight).flatten(0, 1), target.flatten(), {}, reduction);
  CHECK(all_of(tare::linear_cross_entropy(x, weight, target, reduction)).allclose(all_of(plain), 1e-6, 1e-6));
  CHECK_THROWS_WITH(tare::linear_cross_entropy(x, weight, target[0]), says("[3, 25, 6], [11, 6] and [25]"));
}

TEST_CASE("the fused loss never holds all the logits") {
  const bool is_autocast = GENERATE(false, true);
  const Tensor x = tare::zeros({8192, 64}, tare::kMeta).requires_grad_();
  const Tensor weight = tare::zeros({32768, 64}, tare::kMeta).requires_grad_();
  memory::reset_peak(tare::kMeta);
  const tare::AutocastGuard autocast(tare::kBFloat16, is_autocast);
  const Tensor loss = tare::linear_cross_entropy(x, weight, x.argmax(1));
  loss.backward();
  CHECK(loss.dtype() == tare::kFloat32);
  CHECK(memory::max_allocated(tare::kMeta) < 1_GiB / 8);
}
