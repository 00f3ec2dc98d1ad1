// Optimizers, with libtorch's interface and torch.optim's arithmetic.
#pragma once

#include <functional>
#include <memory>
#include <tuple>
#include <utility>
#include <vector>

#include <tare/autograd/tensor.hpp>

namespace tare {

namespace optim {

class OptimizerOptions {
 public:
  virtual ~OptimizerOptions() = default;
  virtual std::unique_ptr<OptimizerOptions> clone() const = 0;
  double get_lr() const { return lr_; }
  void set_lr(double lr) { lr_ = lr; }

 protected:
  explicit OptimizerOptions(double lr) : lr_(lr) {}

  double lr_;
};

}  // namespace optim

namespace detail {

struct OptimizerState;
class RunWalk;

/// Each option is a getter, and a setter that chains.
template <class Derived>
class OptionsOf : public optim::OptimizerOptions {
 public:
  std::unique_ptr<OptimizerOptions> clone() const override {
    return std::make_unique<Derived>(static_cast<const Derived&>(*this));
  }
  double lr() const { return lr_; }
  Derived& lr(double value) { return set(lr_, value); }
  double weight_decay() const { return weight_decay_; }
  Derived& weight_decay(double value) { return set(weight_decay_, value); }

 protected:
  OptionsOf(double lr, double weight_decay) : OptimizerOptions(lr), weight_decay_(weight_decay) {}

  template <class T>
  Derived& set(T& option, T value) {
    option = value;
    return static_cast<Derived&>(*this);
  }

 private:
  double weight_decay_;
};

template <class Derived>
class AdamOptionsOf : public OptionsOf<Derived> {
 public:
  using Betas = std::tuple<double, double>;
  Betas betas() const { return betas_; }
  Derived& betas(Betas value) { return this->set(betas_, value); }
  double eps() const { return eps_; }
  Derived& eps(double value) { return this->set(eps_, value); }
  bool amsgrad() const { return amsgrad_; }
  Derived& amsgrad(bool value) { return this->set(amsgrad_, value); }

 protected:
  using OptionsOf<Derived>::OptionsOf;

 private:
  Betas betas_{0.9, 0.999};
  double eps_ = 1e-8;
  bool amsgrad_ = false;
};

}  // namespace detail

namespace optim {

class SGDOptions : public detail::OptionsOf<SGDOptions> {
 public:
  SGDOptions(double lr) : OptionsOf(lr, 0) {}
  double momentum() const { return momentum_; }
  SGDOptions& momentum(double value) { return set(momentum_, value); }
  double dampening() const { return dampening_; }
  SGDOptions& dampening(double value) { return set(dampening_, value); }
  bool nesterov() const { return nesterov_; }
  SGDOptions& nesterov(bool value) { return set(nesterov_, value); }

 private:
  double momentum_ = 0;
  double dampening_ = 0;
  bool nesterov_ = false;
};

struct AdamOptions : detail::AdamOptionsOf<AdamOptions> {
  AdamOptions(double lr = 1e-3) : AdamOptionsOf(lr, 0) {}
};

struct AdamWOptions : detail::AdamOptionsOf<AdamWOptions> {
  AdamWOptions(double lr = 1e-3) : AdamOptionsOf(lr, 1e-2) {}
};

/// Parameters that share their options. Without options of its own, a group takes the optimizer's.
class OptimizerParamGroup {
 public:
  explicit OptimizerParamGroup(Tensors params, std::unique_ptr<OptimizerOptions> options = nullptr)
      : params_(std::move(params)), options_(std::move(options)) {}
  OptimizerParamGroup(Tensors params, const OptimizerOptions& options)
      : OptimizerParamGroup(std::move(params), options.clone()) {}

  const Tensors& params() const { return params_; }
  bool has_options() const { return options_ != nullptr; }
  OptimizerOptions& options() const;

 private:
  Tensors params_;
  std::shared_ptr<OptimizerOptions> options_;
};
using ParamGroups = std::vector<OptimizerParamGroup>;

/// It owns its parameters, and the state that their first step creates. A copy is another handle on the same.
class Optimizer {
 public:
  /// Updates each parameter that has a gradient. If it throws, it has changed none.
  void step(CallSite site = {});
  /// Calls `closure` with gradients enabled, steps, and returns the closure's loss.
  Tensor step(const std::function<Tensor()>& closure, CallSite site = {});
  /// By default this frees the gradients.
  void zero_grad(bool set_to_none = true, CallSite site = {});

  void add_param_group(const OptimizerParamGroup& group, CallSite site = {});
  const ParamGroups& param_groups() const;

 protected:
  Optimizer(const char* name, const ParamGroups& groups, const OptimizerOptions& defaults, CallSite site);

 private:
  friend class detail::RunWalk;

  std::shared_ptr<detail::OptimizerState> state_;
};

struct SGD : Optimizer {
  SGD(const ParamGroups& groups, const SGDOptions& defaults, CallSite site = {})
      : Optimizer("SGD", groups, defaults, site) {}
  SGD(const Tensors& params, const SGDOptions& defaults, CallSite site = {})
      : SGD(ParamGroups{OptimizerParamGroup(params)}, defaults, site) {}
};

struct Adam : Optimizer {
  explicit Adam(const ParamGroups& groups, const AdamOptions& defaults = {}, CallSite site = {})
      : Optimizer("Adam", groups, defaults, site) {}
  explicit Adam(const Tensors& params, const AdamOptions& defaults = {}, CallSite site = {})
      : Adam(ParamGroups{OptimizerParamGroup(params)}, defaults, site) {}
};

/// Adam whose weight decay shrinks the parameters directly.
struct AdamW : Optimizer {
  explicit AdamW(const ParamGroups& groups, const AdamWOptions& defaults = {}, CallSite site = {})
      : Optimizer("AdamW", groups, defaults, site) {}
  explicit AdamW(const Tensors& params, const AdamWOptions& defaults = {}, CallSite site = {})
      : AdamW(ParamGroups{OptimizerParamGroup(params)}, defaults, site) {}
};

}  // namespace optim
}  // namespace tare
