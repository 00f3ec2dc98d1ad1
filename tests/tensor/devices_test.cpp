// What every device does alike: formats, copies between devices, streams and pinned memory.
#include <atomic>
#include <future>

#include "tests/support/support.hpp"

using tare::MemoryFormat;

TEST_CASE("a channels-last network keeps that format, and gives the same results and gradients") {
  const tare::Device device = EACH_DEVICE();
  const tare::Dtype dtype = GENERATE(tare::kFloat32, tare::kFloat64);
  tare::manual_seed(0);
  nn::Sequential plain{nn::Conv2d(3, 8, 3, {.padding = 1}),
                       nn::BatchNorm2d(8),
                       nn::GELU(),
                       nn::MaxPool2d(2),
                       nn::Conv2d(8, 4, 3, {.groups = 2}),
                       nn::Dropout(),
                       nn::AvgPool2d(2, {.stride = 1}),
                       nn::AdaptiveAvgPool2d(2)};
  plain.to(device, dtype);
  nn::Sequential last = plain.clone();
  last.to(MemoryFormat::ChannelsLast);
  const Tensor x = tare::randn({2, 3, 12, 10}).to(device, dtype);
  for (std::size_t layers = 1; layers <= last.size(); ++layers) {
    const Tensor y = last.slice(0, layers)(x.to(MemoryFormat::ChannelsLast));
    CHECK((y.is_contiguous(MemoryFormat::ChannelsLast) && !y.is_contiguous()));
  }
  for (const nn::Sequential& model : {plain, last}) {
    tare::manual_seed(1);
    model(x).square().sum().backward();
    tare::optim::SGD(model.parameters(), tare::optim::SGDOptions(0.1).momentum(0.9)).step();
  }
  for (std::size_t i = 0; i < plain.parameters().size(); ++i) {
    CHECK(last.parameters()[i].grad().strides() == last.parameters()[i].strides());
    CHECK(last.parameters()[i].allclose(plain.parameters()[i], 1e-4, 1e-5));
  }
  CHECK_THROWS_WITH(x[0].to(MemoryFormat::ChannelsLast), says("cannot be channels last"));
}

TEST_CASE("copies cross between devices with any dtype and layout on either side") {
  const tare::Device device = EACH_DEVICE();
  const Tensor host = tare::arange(12).view({3, 4});
  const Tensor there = tare::zeros({4, 6}, device);
  there.slice(1, 0, 6, 2).copy_(host.t());
  there.slice(1, 1, 6, 2).copy_(host[1].slice(0, 1));
  CHECK(floats(there[2]) == Floats{2, 5, 6, 6, 10, 7});
  const Tensor back = tare::zeros({3, 8}, tare::kUInt8);
  back.slice(1, 0, 8, 2).copy_(there.t().slice(0, 0, 6, 2));
  CHECK(integers(back[1]) == Integers{4, 0, 5, 0, 6, 0, 7, 0});
  CHECK(there.to(kSim).to(device).equal(there));
}

TEST_CASE("the source of a copy can be overwritten or freed as soon as the copy returns") {
  const tare::Device device = EACH_DEVICE();
  const std::int64_t count = GENERATE(1000, 5000000);
  const Tensor plain = tare::ones(count);
  const Tensor pinned = plain.pin_memory();
  const tare::Tensors copies = {plain.to(device, false, true), pinned.to(device, false, true),
                                plain.to(device, true, true),
                                plain.pin_memory().to(device, /*non_blocking=*/true, true)};
  plain.zero_();
  pinned.zero_();
  plain.pin_memory();  // Would overwrite the last source, if its block were reused too soon.
  for (const Tensor& copy : copies) CHECK(copy[-1].item<int>() == 1);
}

TEST_CASE("a download that was not waited for can be uploaded again") {
  const tare::Device device = EACH_GPU();
  CHECK(tare::full({77}, 41, device).to(kCPU, /*non_blocking=*/true).to(device).sum().item<int>() == 77 * 41);
}

TEST_CASE("a new thread can compute at once, and on views that start anywhere") {
  const tare::Device device = EACH_DEVICE();
  const Tensor x = tare::ones(1 + 2 * 9, device).slice(0, 1).view({1, 2, 3, 3});
  const auto compute = [&] { return (tare::conv2d(x, x) + tare::avg_pool2d(x.matmul(x), 3).sum()).item<int>(); };
  CHECK(compute() == 18 + 6);
  CHECK(std::async(std::launch::async, compute).get() == 18 + 6);
}

TEST_CASE("pinned memory has a cache and statistics of its own") {
  const std::size_t on_cpu = memory::allocated(kCPU);
  const void* address = nullptr;
  {
    const Tensor pinned = tare::ones(1024).pin_memory();
    address = pinned.data_ptr();
    CHECK(pinned.is_pinned());
    CHECK(pinned.pin_memory().is_same(pinned));
    CHECK(memory::pinned_stats().allocated.current == 4096);
    CHECK(memory::allocated(kCPU) == on_cpu);
  }
  CHECK(tare::ones(1024).pin_memory().data_ptr() == address);
  memory::empty_cache();
  CHECK(memory::pinned_stats().reserved.current == 0);
  CHECK_THROWS_WITH(tare::ones(1, kSim).pin_memory(), says("only host memory"));
}

TEST_CASE("streams wait for events, and a download that does not wait is whole after one") {
  const tare::Device device = EACH_GPU();
  const tare::Stream main = tare::current_stream(device);
  const tare::Stream side = tare::new_stream(device);
  const tare::Event start = main.record_event();
  const Tensor x = tare::full({1000}, 3.0, device);
  side.wait_stream(main);
  Tensor doubled;
  {
    const tare::StreamGuard guard(side);
    doubled = x * 2;
  }
  main.wait_stream(side);
  const Tensor result = (doubled + 1).to(kCPU, /*non_blocking=*/true);
  const tare::Event end = main.record_event();
  CHECK(start.elapsed_time(end) > 0);
  CHECK(end.query());
  CHECK(result.is_pinned());
  CHECK(result[999].item<int>() == 7);
  CHECK_THROWS_WITH(tare::Event().elapsed_time(end), says("call record()"));
}

TEST_CASE("a derivative runs on its op's stream, and its result is ready on the caller's") {
  const tare::Device device = EACH_GPU();
  const tare::Stream side = tare::new_stream(device);
  const Tensor x = tare::full({100}, 3.0, device).requires_grad_();
  side.wait_stream(tare::current_stream(device));
  Tensor loss;
  {
    const tare::StreamGuard guard(side);
    loss = (x * x).sum();
  }
  loss.backward();
  CHECK(x.grad().sum().item<int>() == 600);
  // The gradients that crossed streams are pending. A real GPU may be done with them already.
  if (device.is_sim()) CHECK(memory::stats(device).active.current > memory::allocated(device));
  tare::synchronize(device);
  memory::empty_cache(device);
}

TEST_CASE("a bad index is an error that names its line, after which the device works") {
  const tare::Device device = EACH_DEVICE();
  const Tensor table = tare::arange(6.0, device).view({3, 2});
  const Tensor rows = tare::tensor({1, 7}, device);
  const std::string line = line_at(1);
  const auto look_up = [&] { return tare::embedding(table, rows).cpu(); };
  CHECK_THROWS_WITH(look_up(), says("embedding at " + line + ": the index 7 is out of range for size 3"));
  CHECK(table.sum().item<int>() == 15);
}

TEST_CASE("large reductions and scatters, which a GPU splits and sorts, agree with arithmetic") {
  const tare::Device device = EACH_DEVICE();
  const Tensor x = tare::arange(300 * 40, tare::dtype(tare::kFloat64).device(device)).view({300, 40});
  CHECK(x.sum(0)[39].item<double>() == 300 * 39 + 40 * 299 * 150);
  CHECK(x.view({2, -1}).sum(1)[0].item<double>() == 5999 * 3000);
  CHECK((-(x - 7777).abs()).argmax().item<int>() == 7777);
  CHECK((x.clamp_max(5000).argmax(0)[0]).item<int>() == 125);
  const Tensor table = tare::zeros({3, 40}, x.options()).requires_grad_();
  tare::embedding(table, tare::arange(300, device).clamp_max(2)).backward(x);
  CHECK(table.grad()[2][0].item<double>() == 40 * (299 * 150 - 1));
}

TEST_CASE("a prefetching loader gives the same batches, pinned, and stays a bounded way ahead") {
  struct Counting : tare::data::Dataset {
    std::int64_t size() const override { return 40; }
    tare::data::Example get(std::int64_t i) const override {
      if (i == broken) throw std::runtime_error("a damaged sample");
      return ++*loads, tare::data::Example{tare::tensor(i), {}};
    }
    std::shared_ptr<std::atomic<int>> loads = std::make_shared<std::atomic<int>>(0);
    std::int64_t broken = -1;
  } dataset;
  const tare::Device device = EACH_DEVICE();
  const tare::data::DataLoaderOptions options{.batch_size = 4, .pin_memory = true, .prefetch = 2};
  tare::Tensors batches;
  for (const auto& [data, target] : tare::data::DataLoader(dataset, options)) {
    CHECK(data.is_pinned());
    batches.push_back(data.to(device, /*non_blocking=*/true));
    CHECK(*dataset.loads <= 4 * std::ssize(batches) + 8);
  }
  CHECK(integers(tare::cat(batches)) == integers(tare::arange(40)));

  dataset.broken = 5;
  auto batch = tare::data::DataLoader(dataset, options).begin();
  CHECK_THROWS_WITH(*++batch, says("a damaged sample"));
  CHECK((++batch)->data[0].item<int>() == 8);  // And the epoch is dropped half way.
}

TEST_CASE("asking for a GPU that is not there says why") {
  const tare::Device missing(tare::kCUDA, tare::cuda::device_count());
  CHECK_THROWS_WITH(tare::ones(1, missing),
                    (says("because") && says("use sim instead")) || says("this machine has cuda:0"));
  const FreshSim sim(100_MiB);
  sim.bytes(30_MiB);
  CHECK(memory::mem_get_info(sim.device).free == 70_MiB);
}
