// One optimizer step on one element, as torch.optim computes it.
#pragma once

#include "kernels/internal/math.hpp"

namespace tare::detail {

/// The buffers of one parameter: dense, and all laid out alike. State that the settings do not need is null.
struct UpdateBuffers {
  Dtype dtype;
  std::int64_t count;
  void* parameter;
  const void* grad;
  void* state[3];
};

/// State: the momentum.
struct SgdUpdate {
  double lr;
  double momentum;
  double dampening;
  double weight_decay;
  bool nesterov;
  bool first_step;

  template <class T>
  TARE_HD void apply(std::int64_t i, T* parameter, const T* grad, T* velocity, T* /*unused*/, T* /*unused*/) const {
    T step = weight_decay != 0 ? grad[i] + T(weight_decay) * parameter[i] : grad[i];
    if (velocity != nullptr) {
      velocity[i] = first_step ? step : T(momentum) * velocity[i] + T(1 - dampening) * step;
      step = nesterov ? step + T(momentum) * velocity[i] : velocity[i];
    }
    parameter[i] -= T(lr) * step;
  }
};

/// State: the running means of the gradient and of its square, and for AMSGrad the greatest of the latter.
struct AdamUpdate {
  double step_size;         ///< lr / (1 - beta1^step)
  double deviation_factor;  ///< 1 / sqrt(1 - beta2^step)
  double beta1;
  double beta2;
  double eps;
  double weight_decay;  ///< Adam's, added to the gradient.
  double shrink;        ///< AdamW's, which multiplies the parameter.

  template <class T>
  TARE_HD void apply(std::int64_t i, T* parameter, const T* grad, T* mean, T* square, T* max_square) const {
    const T g = weight_decay != 0 ? grad[i] + T(weight_decay) * parameter[i] : grad[i];
    const T m = mean[i] + T(1 - beta1) * (g - mean[i]);
    T v = T(beta2) * square[i] + T(1 - beta2) * g * g;
    mean[i] = m;
    square[i] = v;
    if (max_square != nullptr) v = max_square[i] = v < max_square[i] ? max_square[i] : v;
    parameter[i] = parameter[i] * T(shrink) - T(step_size) * m / (Math<T>::sqrt(v) * T(deviation_factor) + T(eps));
  }
};

}  // namespace tare::detail
