// Element-wise ops, type promotion and factories.
#include <cmath>

#include "cases.hpp"

namespace peer {
namespace {

Tensor whole_numbers(const Tensor& x) { return (x.detach() * 9).to(lib::kInt64); }
Tensor bytes(const Tensor& x) { return whole_numbers(x).abs().to(lib::kUInt8); }

Tensor extremes(const Tensor& like) {
  const std::vector<float> values{NAN, INFINITY, -INFINITY, 0, -0.0F, -1, 2.5F, -200, 95, 1e-3F, -0.5F, 4.5F};
  return lib::tensor(values).to(like.device());
}

Tensor bytes_plus(const Tensor& x, const Tensor& other) { return bytes(x) + other; }

}  // namespace

std::vector<Case> pointwise_cases() {
  using In = const Inputs&;
  return {
      {"neg", {{3, 7}}, [](In x) { return lib::neg(x[0]); }},
      {"abs", {{3, 7}}, [](In x) { return lib::abs(x[0]); }},
      {"sign", {{3, 7}}, [](In x) { return lib::sign(x[0]); }},
      {"floor", {{3, 7}}, [](In x) { return lib::floor(x[0]); }},
      {"ceil", {{3, 7}}, [](In x) { return lib::ceil(x[0]); }},
      {"square", {{3, 7}}, [](In x) { return lib::square(x[0]); }},
      {"exp", {{3, 7}}, [](In x) { return lib::exp(x[0]); }},
      {"expm1", {{3, 7}}, [](In x) { return lib::expm1(x[0]); }},
      {"sin", {{3, 7}}, [](In x) { return lib::sin(x[0]); }},
      {"cos", {{3, 7}}, [](In x) { return lib::cos(x[0]); }},
      {"tan", {{3, 7}}, [](In x) { return lib::tan(x[0]); }},
      {"erf", {{3, 7}}, [](In x) { return lib::erf(x[0]); }},
      {"tanh", {{3, 7}}, [](In x) { return lib::tanh(x[0]); }},
      {"sigmoid", {{3, 7}}, [](In x) { return lib::sigmoid(x[0]); }},
      {"relu", {{3, 7}}, [](In x) { return lib::relu(x[0]); }},
      {"gelu", {{3, 7}}, [](In x) { return lib::gelu(x[0]); }},
      {"silu", {{3, 7}}, [](In x) { return lib::silu(x[0]); }},
      {"leaky_relu", {{3, 7}}, [](In x) { return lib::leaky_relu(x[0]); }},
      {"reciprocal", {{3, 7}}, [](In x) { return lib::reciprocal(x[0] + 1.5); }},
      {"sqrt", {{3, 7}}, [](In x) { return lib::sqrt(x[0] + 1.5); }},
      {"rsqrt", {{3, 7}}, [](In x) { return lib::rsqrt(x[0] + 1.5); }},
      {"log", {{3, 7}}, [](In x) { return lib::log(x[0] + 1.5); }},
      {"log1p", {{3, 7}}, [](In x) { return lib::log1p(x[0] + 1.5); }},
      {"round", {{3, 7}}, [](In x) { return lib::round(x[0] + 1.5); }},
      {"abs_in_place", {{3, 7}}, [](In x) { return (x[0] + 1.25).abs_(); }},
      {"exp_in_place", {{3, 7}}, [](In x) { return (x[0] + 1.25).exp_(); }},
      {"log_in_place", {{3, 7}}, [](In x) { return (x[0] + 1.25).log_(); }},
      {"sqrt_in_place", {{3, 7}}, [](In x) { return (x[0] + 1.25).sqrt_(); }},
      {"sin_in_place", {{3, 7}}, [](In x) { return (x[0] + 1.25).sin_(); }},
      {"tanh_in_place", {{3, 7}}, [](In x) { return (x[0] + 1.25).tanh_(); }},
      {"sigmoid_in_place", {{3, 7}}, [](In x) { return (x[0] + 1.25).sigmoid_(); }},
      {"relu_in_place", {{3, 7}}, [](In x) { return (x[0] + 1.25).relu_(); }},
      {"square_in_place", {{3, 7}}, [](In x) { return (x[0] + 1.25).square_(); }},

      {"abs_of_extremes", {{1}}, [](In x) { return lib::abs(extremes(x[0])); }, false},
      {"sign_of_extremes", {{1}}, [](In x) { return lib::sign(extremes(x[0])); }, false},
      {"floor_of_extremes", {{1}}, [](In x) { return lib::floor(extremes(x[0])); }, false},
      {"round_of_extremes", {{1}}, [](In x) { return lib::round(extremes(x[0])); }, false},
      {"expm1_of_extremes", {{1}}, [](In x) { return lib::expm1(extremes(x[0])); }, false},
      {"log_of_extremes", {{1}}, [](In x) { return lib::log(extremes(x[0])); }, false},
      {"log1p_of_extremes", {{1}}, [](In x) { return lib::log1p(extremes(x[0])); }, false},
      {"sqrt_of_extremes", {{1}}, [](In x) { return lib::sqrt(extremes(x[0])); }, false},
      {"rsqrt_of_extremes", {{1}}, [](In x) { return lib::rsqrt(extremes(x[0])); }, false},
      {"reciprocal_of_extremes", {{1}}, [](In x) { return lib::reciprocal(extremes(x[0])); }, false},
      {"erf_of_extremes", {{1}}, [](In x) { return lib::erf(extremes(x[0])); }, false},
      {"tanh_of_extremes", {{1}}, [](In x) { return lib::tanh(extremes(x[0])); }, false},
      {"sigmoid_of_extremes", {{1}}, [](In x) { return lib::sigmoid(extremes(x[0])); }, false},
      {"relu_of_extremes", {{1}}, [](In x) { return lib::relu(extremes(x[0])); }, false},
      {"exp_of_extremes", {{1}}, [](In x) { return lib::log(lib::exp(extremes(x[0]) * 1.01 - 0.5)); }, false},
      {"log_of_denormal", {{1}}, [](In x) { return lib::log(x[0].detach().abs() * 1e-40); }, false},
      {"exp_to_denormal", {{5}}, [](In x) { return lib::log(lib::exp(x[0].detach() - 90)); }, false},
      {"maximum_of_nan",
       {{12}},
       [](In x) { return lib::maximum(x[0].detach(), extremes(x[0])) + lib::minimum(extremes(x[0]), x[0].detach()); },
       false},
      {"clamp_of_nan", {{1}}, [](In x) { return extremes(x[0]).clamp(-1, 1); }, false},
      {"isnan_isinf",
       {{1}},
       [](In x) { return extremes(x[0]).isnan() * 1 + extremes(x[0]).isinf() * 2 + extremes(x[0]).isfinite() * 4; },
       false},
      {"gelu_tanh", {{3, 7}}, [](In x) { return lib::gelu(x[0] * 3, "tanh"); }},
      {"leaky_relu_in_place",
       {{3, 7}},
       [](In x) {
         Tensor y = x[0] * 2;
         return lib::leaky_relu_(y, 0.2);
       }},

      {"add", {{3, 1, 5}, {4, 1}}, [](In x) { return x[0] + x[1]; }},
      {"add_alpha",
       {{3, 5}, {5}},
       [](In x) {
         const Tensor right = lib::sub(x[1], x[0], 3);
         return lib::add(x[0], x[1], 2.5) - right;
       }},
      {"mul", {{3, 1, 5}, {4, 1}}, [](In x) { return x[0] * x[1]; }},
      {"mul_by_itself", {{6}}, [](In x) { return x[0] * x[0]; }},
      {"mul_by_0d", {{6}, Sizes{}}, [](In x) { return x[0] * x[1]; }},
      {"div", {{3, 5}, {5}}, [](In x) { return x[0] / (x[1] + 2); }},
      {"number_minus", {{7}}, [](In x) { return 1 - x[0]; }},
      {"number_over", {{7}}, [](In x) { return 2.0 / (x[0] + 2); }},
      {"pow_numbers",
       {{7}},
       [](In x) { return x[0].pow(3) + (x[0] + 2).pow(0.5) + (x[0] + 2).pow(-1) + (x[0] + 2).pow(1.7) + x[0].pow(0); }},
      {"pow_tensors", {{3, 5}, {5}}, [](In x) { return lib::pow(x[0] + 2, x[1]); }},
      {"pow_of_number", {{7}}, [](In x) { return lib::pow(2.5, x[0]); }},
      {"pow_at_zero", {{4}, {4}}, [](In x) { return lib::pow(x[0].relu(), x[1].abs() + 1); }, false},
      {"maximum", {{3, 5}, {5}}, [](In x) { return lib::maximum(x[0], x[1]); }},
      {"minimum", {{3, 5}, {5}}, [](In x) { return lib::min(x[0], x[1]); }},
      {"maximum_of_ties", {{5}}, [](In x) { return lib::maximum(x[0], x[0].detach()); }, false},
      {"clamp", {{21}}, [](In x) { return x[0].clamp(-0.3, 0.4); }},
      {"clamp_one_side", {{21}}, [](In x) { return x[0].clamp_min(0.1) + x[0].clamp({}, 0.3); }},
      {"clamp_tensors", {{3, 7}, {7}, {7}}, [](In x) { return x[0].clamp(x[1], x[2]); }},
      {"where", {{3, 4}, {4}}, [](In x) { return lib::where(x[0] > 0, x[0], x[1]); }},
      {"where_number", {{3, 4}}, [](In x) { return lib::where(x[0] > 0, x[0], 2.0); }},
      {"masked_fill", {{3, 4}}, [](In x) { return x[0].masked_fill(noise_like(x[0], {4}, 7) > 0, -2.0); }},
      {"masked_fill_tensor", {{3, 4}, Sizes{}}, [](In x) { return x[0].masked_fill(x[0] > 0, x[1]); }},
      {"transposed_result", {{3, 4}, {4, 3}}, [](In x) { return x[0].t() * x[1]; }},
      {"permuted_result",
       {{2, 3, 4}, {2}},
       [](In x) {
         return x[0].permute({2, 1, 0}) + x[1];
       }},
      {"add_in_place", {{3, 4}, {4}}, [](In x) { return x[0].clone().add_(x[1], 2); }},
      {"mul_in_place", {{3, 4}, {4}}, [](In x) { return x[0].clone().mul_(x[1]); }},
      {"div_in_place", {{3, 4}, {4}}, [](In x) { return x[0].clone().div_(x[1] + 2); }},
      {"pow_in_place", {{3, 4}}, [](In x) { return x[0].clone().pow_(2); }},
      {"clamp_in_place", {{3, 4}}, [](In x) { return x[0].clone().clamp_(-0.5, 0.5); }},
      {"masked_fill_in_place", {{3, 4}}, [](In x) { return x[0].clone().masked_fill_(x[0] > 0, 3); }},
      {"copy_in_place", {{3, 4}, {4}}, [](In x) { return x[0].clone().copy_(x[1]); }},
      {"fill_in_place", {{3, 4}}, [](In x) { return x[0].clone().fill_(2); }},
      {"empty_operands", {{0, 3}, {3}}, [](In x) { return x[0] * x[1]; }},

      {"integer_plus_float_number", {{6}}, [](In x) { return whole_numbers(x[0]) + 0.5; }, false},
      {"integer_plus_0d_double",
       {{6}, Sizes{}},
       [](In x) { return whole_numbers(x[0]) + x[1].to(lib::kFloat64); },
       false},
      {"float_plus_0d_double", {{6}, Sizes{}}, [](In x) { return x[0] + x[1].to(lib::kFloat64); }, false},
      {"bytes_wrap", {{6}}, [](In x) { return bytes(x[0]) * 100 - 7; }, false},
      {"bytes_plus_0d_integer", {{6}, Sizes{}}, [](In x) { return bytes_plus(x[0], whole_numbers(x[1])); }, false},
      {"bytes_plus_integers", {{6}, {6}}, [](In x) { return bytes_plus(x[0], whole_numbers(x[1])); }, false},
      {"bool_plus_bool", {{9}, {9}}, [](In x) { return (x[0] > 0) + (x[1] > 0); }, false},
      {"bool_times_integer", {{9}}, [](In x) { return (x[0] > 0) * 3; }, false},
      {"bool_logic",
       {{9}, {9}},
       [](In x) { return ((x[0] > 0) & ~(x[1] > 0)) | ((x[0] < -0.5) ^ (x[1] <= 0)); },
       false},
      {"logical_ops",
       {{9}, {9}},
       [](In x) {
         const Tensor positive = x[1].relu();
         const Tensor both = lib::logical_and(positive, x[0]);
         return lib::logical_or(whole_numbers(x[0]).logical_not(), both);
       },
       false},
      {"integer_division", {{9}, {9}}, [](In x) { return whole_numbers(x[0]) / whole_numbers(x[1]); }, false},
      {"integer_unary",
       {{9}},
       [](In x) { return whole_numbers(x[0]).abs().pow(2) + whole_numbers(x[0]).sign().floor(); },
       false},
      {"integer_sqrt", {{9}}, [](In x) { return whole_numbers(x[0]).abs().sqrt(); }, false},
      {"integer_clamp_by_float", {{9}}, [](In x) { return whole_numbers(x[0]).clamp(-1.5, 2.5); }, false},
      {"integer_masked_fill", {{9}}, [](In x) { return whole_numbers(x[0]).masked_fill(x[0] > 0, 2.7); }, false},
      {"integer_compare_float", {{9}}, [](In x) { return whole_numbers(x[0]) >= 2.5; }, false},
      {"to_bool", {{9}}, [](In x) { return x[0].relu().to(lib::kBool); }, false},
      {"arange_of_floats", {{1}}, [](In x) { return lib::arange(1, -2, -0.4, x[0].device()); }, false},
      {"arange_of_integers", {{1}}, [](In x) { return lib::arange(9, -4, -3, x[0].device()); }, false},
      {"linspace", {{1}}, [](In x) { return lib::linspace(-2, 7, 11, x[0].device()); }, false},
      {"eye", {{1}}, [](In x) { return lib::eye(3, 5, x[0].device()); }, false},
      {"full_of_bool", {{1}}, [](In x) { return lib::full({3}, true, x[0].device()); }, false},
      {"nested_literal",
       {{1}},
       [](In x) {
         return lib::tensor({{1.5, 2.0}, {3.0, -4.0}}, x[0].device());
       },
       false},
      {"ones_like_transposed", {{3, 4}}, [](In x) { return lib::ones_like(x[0].t()); }, false},

      {"refuses_bool_subtraction", {{4}}, [](In x) { return (x[0] > 0) - (x[0] < 0); }, false},
      {"refuses_float_into_integer", {{4}}, [](In x) { return whole_numbers(x[0]).add_(0.5); }, false},
      {"refuses_growing_in_place", {{4}, {3, 4}}, [](In x) { return x[0].clone().add_(x[1]); }, false},
      {"refuses_writing_expanded", {{1}}, [](In x) { return x[0].detach().expand({4}).add_(1); }, false},
      {"refuses_partial_overlap",
       {{6}},
       [](In x) {
         const Tensor y = x[0].detach().clone();
         return y.slice(0, 1).add_(y.slice(0, 0, 5));
       },
       false},
      {"refuses_negative_integer_power", {{4}}, [](In x) { return whole_numbers(x[0]).pow(-1); }, false},
      {"refuses_float_mask", {{4}}, [](In x) { return x[0].masked_fill(x[0], 1); }, false},
      {"refuses_overflowing_fill", {{4}}, [](In x) { return bytes(x[0]).fill_(300); }, false},
      {"refuses_overflowing_bound", {{4}}, [](In x) { return bytes(x[0]).clamp(0, 300); }, false},
      {"refuses_backward_range", {{1}}, [](In x) { return lib::arange(5, 1, 1, x[0].device()); }, false},
  };
}

}  // namespace peer
