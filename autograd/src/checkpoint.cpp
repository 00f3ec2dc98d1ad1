// A checkpoint records its graph as usual, but each tensor that would be saved is only given a number. When backward()
// first asks for one, the function runs again, and what it saves then, in the same order, stands in for them all.
#include <mutex>

#include <tare/autograd/grad_mode.hpp>
#include <tare/autograd/saving.hpp>

#include "autograd/src/graph.hpp"
#include "memory/src/fail.hpp"
#include "memory/src/scoped.hpp"
#include "tensor/src/generate.hpp"

namespace tare::detail {
namespace {

/// A node outside the graph's edges, so that its inputs are saved, checked and counted like any others.
class Segment final : public Node {
 public:
  Segment(std::function<void(const Tensors&)> rerun, const Tensors& arguments)
      : Node("checkpoint", {}, sizeof(Segment)), rerun_(std::move(rerun)) {
    for (const Tensor& argument : arguments) save(argument);
  }

  Gradients apply(const Backward& /*pass*/) override { return {}; }

  std::size_t add_number(bool is_wanted) {
    is_wanted_.push_back(is_wanted);
    return is_wanted_.size() - 1;
  }

  Tensor take(std::size_t number) {
    const std::lock_guard lock(mutex_);
    if (number >= results_.size() || !results_[number].defined()) run_again();
    return std::move(results_[number]);
  }

  void forget(std::size_t number) {
    const std::lock_guard lock(mutex_);
    is_wanted_[number] = false;
    if (number < results_.size()) results_[number].reset();
  }

  compute::Draws draws;

 private:
  void run_again() {
    const OriginScope own(origin);
    results_.clear();
    const AutoGradMode with_gradients(true);
    Tensors arguments;
    for (std::size_t slot = 0; slot < saved.size(); ++slot) arguments.push_back(unpack(slot));

    Tensors results;
    std::vector<std::uint32_t> versions;
    {
      const Packer collect([&](Tensor& kept) -> std::unique_ptr<Packed> {
        versions.push_back(impl_of(kept).version());
        results.push_back(results.size() < is_wanted_.size() && is_wanted_[results.size()] ? kept : Tensor());
        return nullptr;
      });
      const compute::DrawScope same_numbers(draws, /*repeats=*/true);
      const Scoped again(rerunning, true);
      const OriginScope user_code;
      rerun_(arguments);
    }
    if (results.size() != is_wanted_.size()) {
      fail("the function saved {} tensors, but {} when it ran again; it must do the same each time, in the same mode",
           is_wanted_.size(), results.size());
    }
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (results[i].defined() && impl_of(results[i]).version() != versions[i]) fail_overwritten(results[i]);
    }
    results_ = std::move(results);
  }

  std::function<void(const Tensors&)> rerun_;
  std::recursive_mutex mutex_;
  std::vector<bool> is_wanted_;
  Tensors results_;
};

struct Numbered final : Packed {
  Numbered(Segment& owner, std::size_t given) : segment(owner), number(given) { helper = Ref<Node>::share(&segment); }
  ~Numbered() override { segment.forget(number); }

  Tensor unpack(const Tensor& /*kept*/) override { return segment.take(number); }
  bool was_overwritten() const override {
    segment.check_saved();
    return false;
  }

  Segment& segment;
  std::size_t number;
};

}  // namespace

struct CheckpointScope::State {
  explicit State(Ref<Segment> made) : segment(std::move(made)) {}

  Ref<Segment> segment;
  compute::DrawScope noted{segment->draws, /*repeats=*/false};
  Packer packer{[this](Tensor& kept) -> std::unique_ptr<Packed> {
    const std::size_t number = segment->add_number(!is_of_model(kept));
    if (is_of_model(kept)) return nullptr;
    kept.reset();
    return std::make_unique<Numbered>(*segment, number);
  }};
};

CheckpointScope::CheckpointScope(std::function<void(const Tensors&)> rerun, const Tensors& inputs, CallSite site) {
  const OpScope scope("checkpoint", site);
  if (grad_enabled) state_ = std::make_unique<State>(Ref<Segment>::adopt(new Segment(std::move(rerun), inputs)));
}

CheckpointScope::~CheckpointScope() = default;

}  // namespace tare::detail
