// RMSprop and Adagrad, which are written as an optimizer of your own would be.
#pragma once

#include <tare/nn/optimizers.hpp>

namespace tare::optim {

class RMSpropOptions : public OptionsOf<RMSpropOptions> {
 public:
  RMSpropOptions(double lr = 1e-2) : OptionsOf(lr) {}
  double alpha() const { return alpha_; }
  RMSpropOptions& alpha(double value) { return set(alpha_, value); }
  double eps() const { return eps_; }
  RMSpropOptions& eps(double value) { return set(eps_, value); }
  double momentum() const { return momentum_; }
  RMSpropOptions& momentum(double value) { return set(momentum_, value); }
  bool centered() const { return centered_; }
  RMSpropOptions& centered(bool value) { return set(centered_, value); }
  SavedNumbers saved_numbers() override {
    return with_common({{"alpha", &alpha_}, {"eps", &eps_}, {"momentum", &momentum_}, {"centered", &centered_}});
  }
  void check_values() const override;

 private:
  double alpha_ = 0.99;
  double eps_ = 1e-8;
  double momentum_ = 0;
  bool centered_ = false;
};

struct RMSprop : OptimizerOf<RMSprop, RMSpropOptions> {
  using OptimizerOf::OptimizerOf;
  static constexpr const char* kName = "RMSprop";
  static void update(const Tensor& parameter, ParamState& state, const RMSpropOptions& options);
};

class AdagradOptions : public OptionsOf<AdagradOptions> {
 public:
  AdagradOptions(double lr = 1e-2) : OptionsOf(lr) {}
  double lr_decay() const { return lr_decay_; }
  AdagradOptions& lr_decay(double value) { return set(lr_decay_, value); }
  double initial_accumulator_value() const { return initial_accumulator_value_; }
  AdagradOptions& initial_accumulator_value(double value) { return set(initial_accumulator_value_, value); }
  double eps() const { return eps_; }
  AdagradOptions& eps(double value) { return set(eps_, value); }
  SavedNumbers saved_numbers() override {
    return with_common(
        {{"lr_decay", &lr_decay_}, {"initial_accumulator_value", &initial_accumulator_value_}, {"eps", &eps_}});
  }
  void check_values() const override;

 private:
  double lr_decay_ = 0;
  double initial_accumulator_value_ = 0;
  double eps_ = 1e-10;
};

struct Adagrad : OptimizerOf<Adagrad, AdagradOptions> {
  using OptimizerOf::OptimizerOf;
  static constexpr const char* kName = "Adagrad";
  static void update(const Tensor& parameter, ParamState& state, const AdagradOptions& options);
};

}  // namespace tare::optim
