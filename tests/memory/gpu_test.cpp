// These need cuda, so they run only when asked for by file or tag. Those tagged [mockable] also run on the mock
// runtime.
#include "tests/support/support.hpp"

using tare::kCUDA;

namespace {

/// `allocated` after each step of training.
std::vector<std::size_t> allocation_history(tare::Device device) {
  const std::size_t before = memory::allocated(device);
  std::vector<std::size_t> history;
  const auto note = [&] { history.push_back(memory::allocated(device) - before); };
  nn::Sequential model{nn::Conv2d(3, 8, 3), nn::BatchNorm2d(8), nn::ReLU(),        nn::MaxPool2d(2),  nn::AvgPool2d(2),
                       nn::Flatten(),       nn::Dropout(),      nn::LayerNorm(72), nn::Linear(72, 10)};
  model.to(device);
  tare::optim::Adam optimizer(model.parameters());
  for (int step = 0; step < 3; ++step) {
    optimizer.zero_grad();
    Tensor x = tare::randn({16, 3, 14, 14}, device);
    for (std::size_t i = 0; i < model.size(); ++i, note()) x = model[i](x);
    const Tensor loss = tare::cross_entropy_loss(x, tare::randint(10, {16}, device));
    loss.backward();
    note();
    optimizer.step();
    note();
  }
  return history;
}

Tensor bytes_on_gpu(std::size_t count) {
  return tare::empty(static_cast<std::int64_t>(count), tare::dtype(tare::kUInt8).device(kCUDA));
}

/// Caps the device for a scope.
struct Cap {
  explicit Cap(std::size_t bytes) { memory::set_capacity(kCUDA, bytes); }
  ~Cap() { memory::set_capacity(kCUDA, memory::mem_get_info(kCUDA).total); }
};

}  // namespace

TEST_CASE("sim and cuda have the same bytes allocated between ops", "[.][mockable]") {
  CHECK(allocation_history(kCUDA) == allocation_history(kSim));
}

TEST_CASE("when cudaMalloc fails the cache is released, and if that is not enough the device still works",
          "[.][mockable]") {
  memory::empty_cache();
  const memory::MemoryInfo info = memory::mem_get_info(kCUDA);
  const Cap no_cap(2 * info.total);
  const std::size_t retries = memory::stats(kCUDA).alloc_retries;
  bytes_on_gpu(info.free / 2);
  CHECK(memory::mem_get_info(kCUDA).free < info.free / 4 * 3);
  bytes_on_gpu(info.free / 4 * 3);
  CHECK(memory::stats(kCUDA).alloc_retries == retries + 1);
  CHECK_THROWS_WITH(bytes_on_gpu(info.total), says("out of memory on cuda:0") && says("context and other processes"));
  CHECK(tare::ones(10, kCUDA).sum().item<int>() == 10);
}

TEST_CASE("a capacity makes a large card fail like a small one", "[.][mockable]") {
  const Cap cap(64_MiB);
  CHECK_THROWS_WITH(bytes_on_gpu(65_MiB), says("capacity 64.0 MiB"));
}

TEST_CASE("expandable segments have sim's figures, keep their data, and give pages back to the GPU", "[.][mockable]") {
  const auto history = [](tare::Device device) {
    memory::empty_cache(device);
    memory::set_allocator_settings(device, "expandable_segments:True");
    const std::size_t before = memory::reserved(device);
    std::vector<std::size_t> reserved;
    tare::Tensors kept;
    for (const std::int64_t mebibytes : {30, 50, 7, 30}) kept.push_back(tare::full(mebibytes << 18, 2.0, device));
    reserved.push_back(memory::reserved(device) - before);
    kept[1].add_(1).reset();
    memory::empty_cache(device);
    reserved.push_back(memory::reserved(device) - before);
    kept[1] = tare::full(45 << 18, 2.0, device);
    for (const Tensor& one : kept) CHECK((one[0] + one[-1]).item<int>() == 4);
    kept.clear();
    memory::empty_cache(device);
    memory::set_allocator_settings(device, "");
    CHECK(memory::reserved(device) == before);
    return reserved;
  };
  CHECK(history(kCUDA) == std::vector<std::size_t>{120_MiB, 80_MiB});
  const FreshSim sim;
  CHECK(history(sim.device) == std::vector<std::size_t>{120_MiB, 80_MiB});
}

TEST_CASE("a request for more pages than the GPU has leaves none of them mapped", "[.][mockable]") {
  memory::empty_cache();
  const memory::MemoryInfo before = memory::mem_get_info(kCUDA);
  memory::set_allocator_settings(kCUDA, "expandable_segments:True");
  CHECK_THROWS_WITH(bytes_on_gpu(before.free + 20_MiB), says("out of memory on cuda:0"));
  memory::set_allocator_settings(kCUDA, "");
  CHECK(memory::mem_get_info(kCUDA).free > before.free / 2);
}

TEST_CASE("a bad index surfaces at the next wait, and not before", "[.][mockable]") {
  const Tensor picked = tare::ones(3, kCUDA).index_select(0, tare::tensor({0, -2}, kCUDA));
  CHECK_THROWS_WITH(tare::synchronize(kCUDA), says("index_select at " + line_at(-1) + ": the index -2"));
  CHECK(floats(picked) == Floats{1, 0});
  picked.gather(0, tare::tensor({2}, kCUDA));
  CHECK_THROWS_WITH(tare::current_stream(kCUDA).record_event().synchronize(), says("the index 2"));
}

TEST_CASE("tensors and gradients move between GPUs", "[.][mockable]") {
  const tare::Device last(kCUDA, tare::cuda::device_count() - 1);
  const Tensor x = tare::full({100}, 2.0, kCUDA).requires_grad_();
  (x * 3).to(last).square().sum().backward();
  CHECK(x.grad().sum().item<int>() == 3600);
}

TEST_CASE("workspaces count in the peak, and shrink when memory is short", "[.][mockable]") {
  memory::empty_cache();
  const Tensor x = tare::randn({8, 64, 128, 128});
  const Tensor weight = tare::randn({64, 64, 3, 3});
  const Tensor images = x.cuda();
  const Tensor filters = weight.cuda();
  const Tensor a = tare::ones({64, 64}, kCUDA);
  memory::reset_peak(kCUDA);
  a.mm(a);
  CHECK(memory::max_allocated(kCUDA) >= memory::allocated(kCUDA) + 1_MiB);

  memory::empty_cache();
  const Cap only_the_result(memory::reserved(kCUDA) + images.nbytes());
  const Tensor y = tare::conv2d(images, filters, {}, 1, 1);
  CHECK(y.cpu().allclose(tare::conv2d(x, weight, {}, 1, 1), 1e-3, 1e-2));
  CHECK(a.mm(a)[0][0].item<int>() == 64);
}

TEST_CASE("products and convolutions are full float32 unless TF32 is allowed", "[.]") {
  const Tensor x = tare::full({256, 256}, 1 + 0x1p-12, kCUDA);  // TF32 rounds this to 1.
  const Tensor ones = tare::ones_like(x);
  CHECK(x.mm(ones)[0][0].item<double>() == Approx(256.0625).epsilon(1e-6));
  CHECK(tare::conv2d(x.view({1, 256, 16, 16}), ones.view({256, 256, 1, 1})).max().item<double>() ==
        Approx(256.0625).epsilon(1e-6));
  tare::cuda::set_allow_tf32(true);
  const auto rounded = x.mm(ones)[0][0].item<double>();
  CHECK((rounded == 256 || rounded == 256.0625));  // cuBLAS is allowed to use TF32, not bound to.
  tare::cuda::set_allow_tf32(false);
}

TEST_CASE("kernels index past 2^31 elements", "[.]") {
  constexpr std::int64_t kCount = (std::int64_t{1} << 31) + 16;
  const Tensor x = bytes_on_gpu(kCount).zero_();
  x[-3] = 5;
  CHECK(x.add_(1).sum().item<std::int64_t>() == kCount + 5);
  CHECK(x.argmax().item<std::int64_t>() == kCount - 3);
}
