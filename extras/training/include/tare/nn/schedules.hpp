#pragma once

#include <cstdint>
#include <vector>

#include <tare/nn/optimizers.hpp>

namespace tare::detail {
struct Schedules;
}

namespace tare::optim {

/// Changes an optimizer's learning rates at each step(). As in Python, it keeps the optimizer alive, and so its
/// parameters and state.
class LRScheduler {
 public:
  LRScheduler(const LRScheduler& other);
  LRScheduler& operator=(const LRScheduler& other);
  virtual ~LRScheduler();

  void step();
  /// One for each parameter group.
  std::vector<double> get_last_lr() const;

 protected:
  explicit LRScheduler(const Optimizer& optimizer);

  /// A group's rate after `steps` calls of step(). The rate for 0 applies to the optimizer's first step, unless it
  /// depends on `current` or is not finite.
  virtual double rate(std::int64_t steps, double initial, double current) const = 0;
  /// Override it to change other options too.
  virtual void set_options(std::int64_t steps, double initial, OptimizerOptions& options) const {
    options.set_lr(rate(steps, initial, options.get_lr()));
  }
  /// Override it if the schedule has state of its own.
  virtual SavedNumbers saved_numbers() { return {}; }
  /// Call it last in a constructor, to apply the rate for 0 at once and whatever it depends on.
  void apply_first_rate();

 private:
  friend struct detail::Schedules;
  friend class detail::RunWalk;

  Optimizer optimizer_;
  std::vector<double> initial_rates_;
  std::int64_t steps_ = 0;
};

/// Multiplies the rate by `gamma` every `step_size` steps.
class StepLR : public LRScheduler {
 public:
  StepLR(const Optimizer& optimizer, std::int64_t step_size, double gamma = 0.1);

 private:
  double rate(std::int64_t steps, double initial, double current) const override;

  std::int64_t step_size_;
  double gamma_;
};

/// Takes the rate down to `eta_min` in `t_max` steps, along half a cosine.
class CosineAnnealingLR : public LRScheduler {
 public:
  CosineAnnealingLR(const Optimizer& optimizer, std::int64_t t_max, double eta_min = 0);

 private:
  double rate(std::int64_t steps, double initial, double current) const override;

  std::int64_t t_max_;
  double eta_min_;
};

}  // namespace tare::optim
