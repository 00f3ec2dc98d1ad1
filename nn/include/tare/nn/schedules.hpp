#pragma once

#include <cstdint>
#include <vector>

#include <tare/nn/optimizers.hpp>

namespace tare::optim {

/// Changes an optimizer's learning rates at each step(). As in Python, it keeps the optimizer alive, and so its
/// parameters and state.
class LRScheduler {
 public:
  virtual ~LRScheduler() = default;

  void step();
  /// One for each parameter group.
  std::vector<double> get_last_lr() const;

 protected:
  explicit LRScheduler(Optimizer optimizer) : optimizer_(std::move(optimizer)) {}

  /// A group's rate after `steps` calls of step().
  virtual double rate(std::int64_t steps, double initial, double current) const = 0;

 private:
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
