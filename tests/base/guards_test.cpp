// Every guard may end before one that was made after it, and on another thread than its own.
#include <thread>

#include "autograd/internal/packing.hpp"
#include "tests/support/support.hpp"

namespace {

struct GuardKind {
  const char* name;
  std::function<std::shared_ptr<const void>()> make;
  std::function<bool()> is_in_force;
};

bool keeps_saved_tensors_off_the_device() {
  const Tensor x = tare::ones(1024, kSim).requires_grad_();
  const std::size_t before = memory::allocated(kSim);
  const Tensor loss = x.tanh().sum();
  const bool is_offloaded = memory::allocated(kSim) < before + 4_KiB;
  loss.backward();
  return is_offloaded;
}

bool refuses_nan() {
  try {
    tare::full({1}, -1.0).log();
  } catch (const tare::Error&) {
    return true;
  }
  return false;
}

std::vector<GuardKind> guard_kinds() {
  const tare::Stream stream = tare::new_stream(kSim);
  const auto to_cpu = tare::detail::packing_with([](Tensor& kept) {
    struct Moved final : tare::detail::Packed {
      Tensor unpack(const Tensor& moved) override { return moved.to(kSim); }
    };
    kept = kept.cpu();
    return std::make_unique<Moved>();
  });
  return {
      {"NoGradGuard", [] { return std::make_shared<tare::NoGradGuard>(); },
       [] { return !tare::GradMode::is_enabled(); }},
      {"DefaultDeviceGuard", [] { return std::make_shared<tare::DefaultDeviceGuard>(kSim); },
       [] { return !tare::ones(1).is_cpu(); }},
      {"StreamGuard", [=] { return std::make_shared<tare::StreamGuard>(stream); },
       [=] { return tare::current_stream(kSim) == stream; }},
      {"NanGuard", [] { return std::make_shared<tare::NanGuard>(); }, refuses_nan},
      {"a packer of saved tensors", [=] { return std::make_shared<tare::detail::StateGuard>(to_cpu); },
       keeps_saved_tensors_off_the_device},
  };
}

}  // namespace

TEST_CASE("a guard that ends before a newer one of its kind leaves the newer in force") {
  for (const GuardKind& kind : guard_kinds()) {
    INFO(kind.name);
    std::shared_ptr<const void> guard;
    for (int round = 0; round < 3; ++round) {
      guard = kind.make();
      CHECK(kind.is_in_force());
    }
    guard.reset();
    CHECK_FALSE(kind.is_in_force());
  }
}

TEST_CASE("a guard that ends before a newer one of another kind undoes only its own change") {
  for (const GuardKind& kind : guard_kinds()) {
    INFO(kind.name);
    std::shared_ptr<const void> older = kind.make();
    const tare::StreamGuard newer(tare::new_stream({kSim, 3}));
    const tare::Stream stream = tare::current_stream({kSim, 3});
    older.reset();
    CHECK_FALSE(kind.is_in_force());
    CHECK(tare::current_stream({kSim, 3}) == stream);
  }
}

TEST_CASE("a guard may be destroyed on another thread, even after its own has ended") {
  for (const GuardKind& kind : guard_kinds()) {
    INFO(kind.name);
    std::shared_ptr<const void> guard = kind.make();
    std::thread([&] { guard.reset(); }).join();
    CHECK_FALSE(kind.is_in_force());

    std::thread([&] { guard = kind.make(); }).join();
    CHECK_FALSE(kind.is_in_force());
    guard.reset();
    CHECK_FALSE(kind.is_in_force());
  }
}
