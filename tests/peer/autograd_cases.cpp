// Writes through views, higher derivatives, and optimizers.
#include "cases.hpp"

namespace peer {
namespace {

Tensor slope_of(const Tensor& y, const Tensor& x) { return lib::autograd::grad({y.sum()}, {x}, {}, true, true)[0]; }

template <class Optimizer, class Options>
Tensor optimized(const Tensor& start, const Options& options) {
  Tensor x = start.detach().clone().requires_grad_();
  Optimizer optimizer(Inputs{x}, options);
  for (int step = 0; step < 6; ++step) {
    optimizer.zero_grad();
    (lib::sin(x * 3) * x).sum().backward();
    optimizer.step();
  }
  return x.detach();
}

}  // namespace

std::vector<Case> autograd_cases() {
  using In = const Inputs&;
  return {
      {"write_to_row",
       {{3, 4}, {4}},
       [](In x) {
         const Tensor y = x[0] * 2;
         y[1].mul_(x[1]);
         return y;
       }},
      {"write_to_column_of_constant",
       {{3}},
       [](In x) {
         const Tensor y = noise_like(x[0], {3, 4}, 7);
         y.select(1, 2).copy_(x[0]);
         return y.exp();
       }},
      {"assign_to_rows",
       {{3, 4}, {4}},
       [](In x) {
         const Tensor y = x[0].clone();
         y[0] = x[1];
         y[2] = 5;
         return y;
       }},
      {"older_view_sees_write",
       {{3, 4}, {3}},
       [](In x) {
         const Tensor y = x[0].clone();
         const Tensor row = y[1];
         y.t()[2].add_(x[1]).sigmoid_();
         return row.clone();
       }},
      {"expanded_view_sees_write",
       {{3, 1}},
       [](In x) {
         const Tensor y = x[0].clone();
         const Tensor wide = y.expand({3, 4});
         y.exp_();
         return wide.clone();
       }},
      {"write_to_view_of_view",
       {{4, 6}, {2}},
       [](In x) {
         const Tensor y = x[0].t().clone();
         y.slice(0, 1, 6, 2).select(0, 1).narrow(0, 1, 2).mul_(x[1]).relu_();
         return y;
       }},
      {"written_view_is_result", {{3, 4}}, [](In x) { return x[0].clone().t().slice(0, 1, 3).tanh_(); }},
      {"accumulate_in_place",
       {{4}, {4}},
       [](In x) {
         Tensor total = lib::zeros_like(x[0]);
         total += x[0] * x[1];
         total -= x[1];
         total /= 2;
         return total;
       }},
      {"two_paths",
       {{5}},
       [](In x) {
         const Tensor y = x[0].exp();
         return y * y.sin() + y;
       }},
      {"penalty",
       {{4, 3}, {2, 3}},
       [](In x) { return slope_of(lib::tanh(lib::linear(x[0], x[1])), x[0]).pow(2).sum(); }},
      {"third_derivative", {{5}}, [](In x) { return slope_of(slope_of(x[0].sin() * x[0], x[0]), x[0]); }},
      {"detached_branch", {{5}}, [](In x) { return x[0] * x[0].detach(); }, false},
      {"no_grad_write_to_leaf",
       {{5}},
       [](In x) {
         {
           const lib::NoGradGuard no_grad;
           x[0].mul_(2);
         }
         return x[0].exp();
       },
       false},
      {"write_after_unsaving_op",
       {{5}},
       [](In x) {
         const Tensor y = x[0] + 1;
         const Tensor z = y * 2;
         y.add_(1);
         return z + y;
       }},
      {"no_grad_view_is_constant",
       {{2, 2}, {2}},
       [](In x) {
         Tensor row;
         {
           const lib::NoGradGuard no_grad;
           row = x[0][0];
         }
         return row.unsqueeze(0) * x[1];
       },
       false},
      {"data_has_its_own_version",
       {{2}},
       [](In x) {
         const Tensor y = x[0].detach() + 1;
         Tensor z = y.data() * x[0];
         y.add_(5);
         return z;
       },
       false},
      {"view_of_data_sees_write",
       {{2}},
       [](In x) {
         const Tensor y = lib::ones_like(x[0]).data();
         const Tensor first = y[0];
         y.mul_(x[0]);
         return first * 3;
       }},
      {"refuses_overwritten_data",
       {{2}},
       [](In x) {
         const Tensor y = x[0].data();
         Tensor z = y * x[0];
         y.add_(5);
         return z;
       },
       false},
      {"hook_scales",
       {{5}},
       [](In x) {
         const Tensor y = x[0] * 2;
         y.register_hook([](const Tensor& grad) { return grad * 3; });
         return y.sin();
       },
       false},
      {"hook_stays_with_old_value",
       {{5}},
       [](In x) {
         const Tensor y = x[0] * 2;
         y.register_hook([](const Tensor& grad) { return grad + 1; });
         return y.mul_(3);
       },
       false},
      {"retained_grad_follows_write",
       {{5}},
       [](In x) {
         const Tensor y = x[0] * 2;
         y.retain_grad();
         y.mul_(3).sin().sum().backward();
         return y.grad();
       },
       false},

      {"sgd_nesterov",
       {{9}},
       [](In x) { return optimized<lib::optim::SGD>(x[0], lib::optim::SGDOptions(0.05).momentum(0.8).nesterov(true)); },
       false},
      {"sgd_dampened",
       {{9}},
       [](In x) {
         return optimized<lib::optim::SGD>(x[0],
                                           lib::optim::SGDOptions(0.05).momentum(0.8).dampening(0.3).weight_decay(0.2));
       },
       false},
      {"adam_decayed",
       {{3, 7}},
       [](In x) { return optimized<lib::optim::Adam>(x[0].t(), lib::optim::AdamOptions(0.1).weight_decay(0.2)); },
       false},
      {"amsgrad",
       {{21}},
       [](In x) {
         return optimized<lib::optim::Adam>(x[0], lib::optim::AdamOptions(0.3).betas({0.5, 0.6}).amsgrad(true));
       },
       false},
      {"adamw",
       {{21}},
       [](In x) { return optimized<lib::optim::AdamW>(x[0], lib::optim::AdamWOptions(0.1).weight_decay(0.3)); },
       false},

      {"refuses_writing_view_of_leaf", {{3, 4}}, [](In x) { return x[0][0].zero_(); }, false},
      {"refuses_writing_a_piece", {{4}}, [](In x) { return x[0].clone().split(2)[0].add_(1); }, false},
      {"refuses_overwritten_input",
       {{4}},
       [](In x) {
         const Tensor y = x[0] + 1;
         Tensor z = y.sin();
         y.detach().add_(1);
         return z;
       },
       false},
      {"refuses_writing_no_grad_view",
       {{3, 4}},
       [](In x) {
         const Tensor y = x[0].clone();
         Tensor row;
         {
           const lib::NoGradGuard no_grad;
           row = y[0];
         }
         return row.add_(1);
       },
       false},
      {"refuses_second_backward",
       {{4}},
       [](In x) {
         Tensor y = x[0].exp();
         y.sum().backward();
         return y;
       },
       false},
      {"second_backward_of_nothing_saved",
       {{4}},
       [](In x) {
         Tensor y = x[0] + 1;
         y.sum().backward();
         return y;
       },
       false},
      {"refuses_unused_input", {{4}, {4}}, [](In x) { return slope_of(x[0].exp(), x[1]); }, false},
      {"refuses_integer_leaf", {{4}}, [](In x) { return x[0].detach().to(lib::kInt64).requires_grad_(); }, false},
  };
}

}  // namespace peer
