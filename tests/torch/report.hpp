// The programs in this folder are written for libtorch. Each *.expected is what libtorch printed.
#pragma once

#include <iostream>

#include <torch/torch.h>

/// The two libraries draw other random numbers, so inputs and weights come from a formula.
inline torch::Tensor wave(const torch::IntArrayRef& sizes, double phase = 0) {
  const torch::Tensor blank = torch::empty(sizes);
  return torch::sin(torch::arange(blank.numel()).to(torch::kDouble) * 1.7 + phase).to(torch::kFloat).view(sizes);
}

inline void fill_with_waves(const torch::nn::Module& module) {
  const torch::NoGradGuard no_grad;
  double phase = 0;
  for (torch::Tensor& parameter : module.parameters()) parameter.copy_(wave(parameter.sizes(), ++phase) * 0.3);
}

/// Its shape, and to three digits a number that depends on each element and on its place.
inline void report(const std::string& name, const torch::Tensor& x) {
  const torch::Tensor values = x.detach().to(torch::kDouble);
  const double digest = ((values + 0.1).abs() * (wave(x.sizes(), 5) + 1.5)).sum().item<double>();
  std::cout << name << ' ' << x.sizes() << ' ' << std::setprecision(3) << digest << std::setprecision(6) << '\n';
}

template <class Work>
void report_refusal(const std::string& name, const Work& work) {
  try {
    work();
    std::cout << name << " is accepted\n";
  } catch (const c10::Error& error) {
    std::cout << name << " is refused" << (error.msg().empty() ? " with no message\n" : "\n");
  }
}
