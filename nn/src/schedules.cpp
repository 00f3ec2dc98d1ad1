#include <cmath>
#include <numbers>

#include <tare/nn/schedules.hpp>

#include "base/internal/fail.hpp"

namespace tare::optim {

void LRScheduler::step() {
  ++steps_;
  const ParamGroups& groups = optimizer_.param_groups();
  for (std::size_t i = 0; i < groups.size(); ++i) {
    OptimizerOptions& options = groups[i].options();
    if (i == initial_rates_.size()) initial_rates_.push_back(options.get_lr());
    options.set_lr(rate(steps_, initial_rates_[i], options.get_lr()));
  }
}

std::vector<double> LRScheduler::get_last_lr() const {
  std::vector<double> rates;
  for (const OptimizerParamGroup& group : optimizer_.param_groups()) rates.push_back(group.options().get_lr());
  return rates;
}

StepLR::StepLR(const Optimizer& optimizer, std::int64_t step_size, double gamma)
    : LRScheduler(optimizer), step_size_(step_size), gamma_(gamma) {
  if (step_size < 1) detail::fail("StepLR: step_size is {}, but must be positive", step_size);
}

double StepLR::rate(std::int64_t steps, double /*initial*/, double current) const {
  return steps % step_size_ == 0 ? current * gamma_ : current;
}

CosineAnnealingLR::CosineAnnealingLR(const Optimizer& optimizer, std::int64_t t_max, double eta_min)
    : LRScheduler(optimizer), t_max_(t_max), eta_min_(eta_min) {
  if (t_max < 1) detail::fail("CosineAnnealingLR: t_max is {}, but must be positive", t_max);
}

// It scales the current rate, as PyTorch's does, so that schedules can be chained.
double CosineAnnealingLR::rate(std::int64_t steps, double initial, double current) const {
  const auto height = [&](std::int64_t step) {
    return (1 + std::cos(std::numbers::pi * static_cast<double>(step) / static_cast<double>(t_max_))) / 2;
  };
  const bool leaves_bottom = (steps - 1) % t_max_ == 0 && (steps - 1) / t_max_ % 2 == 1;
  if (leaves_bottom) return current + (initial - eta_min_) * height(steps);
  return eta_min_ + (current - eta_min_) * height(steps) / height(steps - 1);
}

}  // namespace tare::optim
