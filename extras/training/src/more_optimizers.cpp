#include <tare/nn/more_optimizers.hpp>

#include "base/internal/fail.hpp"

namespace tare::optim {
namespace {

Tensor gradient_with_decay(const Tensor& parameter, double weight_decay) {
  return weight_decay == 0 ? parameter.grad() : parameter.grad().add(parameter, weight_decay);
}

/// It takes a copy, since saved_numbers() is not const.
void refuse_negative(auto options) {
  for (const auto& [name, number] : options.saved_numbers()) {
    double* const* value = std::get_if<double*>(&number);
    if (value != nullptr && !(**value >= 0)) detail::fail("{} is {}, but must be 0 or more", name, **value);
  }
}

}  // namespace

void RMSpropOptions::check_values() const { refuse_negative(*this); }
void AdagradOptions::check_values() const { refuse_negative(*this); }

void RMSprop::update(const Tensor& parameter, ParamState& state, const RMSpropOptions& options) {
  const Tensor grad = gradient_with_decay(parameter, options.weight_decay());
  const Tensor& squares = state.buffer("square_avg").mul_(options.alpha()).addcmul_(grad, grad, 1 - options.alpha());
  const Tensor mean = options.centered() ? state.buffer("grad_avg").lerp_(grad, 1 - options.alpha()) : Tensor();
  const Tensor deviation =
      (mean.defined() ? squares.addcmul(mean, mean, -1).sqrt_() : squares.sqrt()).add_(options.eps());
  if (options.momentum() > 0) {
    parameter.add_(state.buffer("momentum_buffer").mul_(options.momentum()).addcdiv_(grad, deviation), -options.lr());
  } else {
    parameter.addcdiv_(grad, deviation, -options.lr());
  }
}

void Adagrad::update(const Tensor& parameter, ParamState& state, const AdagradOptions& options) {
  const Tensor grad = gradient_with_decay(parameter, options.weight_decay());
  const Tensor& squares = state.buffer("sum", options.initial_accumulator_value()).addcmul_(grad, grad);
  const double rate = options.lr() / (1 + static_cast<double>(state.steps() - 1) * options.lr_decay());
  parameter.addcdiv_(grad, squares.sqrt().add_(options.eps()), -rate);
}

}  // namespace tare::optim
