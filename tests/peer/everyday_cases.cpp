// Python's indexing, rearranging, and the rarer reductions, activations and losses.
#include <cmath>

#include "cases.hpp"

namespace peer {
namespace {

using lib::indexing::Ellipsis;
using lib::indexing::None;
using lib::indexing::Slice;

Tensor chosen(const Tensor& like, const Sizes& sizes) { return noise_like(like, sizes, 7) > 0; }

}  // namespace

std::vector<Case> everyday_cases() {
  using In = const Inputs&;
  return {
      {"index_slices",
       {{3, 4, 5}},
       [](In x) {
         return x[0].index({Slice(1), None, -1, Slice(None, -1, 2)});
       }},
      {"index_ellipsis",
       {{3, 4, 5}},
       [](In x) {
         return x[0].index({Ellipsis, 2, None}) * x[0].index({"...", Slice(4)});
       }},
      {"index_inner_list",
       {{3, 4, 5}},
       [](In x) {
         return x[0].index({Slice(), indices(x[0], {3, -1, 0})});
       }},
      {"index_neighbours",
       {{2, 3, 4, 5}},
       [](In x) {
         return x[0].index({Slice(), indices(x[0], {2, 0}).view({2, 1}), indices(x[0], {1, 1, 3})});
       }},
      {"index_apart",
       {{3, 4, 5, 2}},
       [](In x) {
         return x[0].index({indices(x[0], {2, 0}), Slice(1), indices(x[0], {4, -2})}).contiguous();
       }},
      {"index_number_between",
       {{3, 4, 5}},
       [](In x) {
         return x[0].index({indices(x[0], {2, 0}), 1, indices(x[0], {4, 4})});
       }},
      {"index_inner_mask",
       {{3, 4, 5}},
       [](In x) {
         return x[0].index({Slice(0, 2), chosen(x[0], {4, 5})});
       }},
      {"index_mask_and_list",
       {{3, 4, 5}},
       [](In x) {
         return x[0].index({indices(x[0], {1, 0, 1}) > 0, Ellipsis, indices(x[0], {0, 3})}).contiguous();
       }},
      {"index_true",
       {{3, 4, 5}},
       [](In x) {
         return x[0].index({1, true});
       }},
      {"index_empty_list",
       {{3, 4, 5}},
       [](In x) {
         return x[0].index({Slice(), indices(x[0], {1}).narrow(0, 0, 0)});
       }},
      {"index_too_many",
       {{3}},
       [](In x) {
         return x[0].index({0, Slice()});
       },
       false},
      {"index_out_of_range",
       {{3, 4}},
       [](In x) {
         return x[0].index({Slice(), indices(x[0], {4})});
       },
       false},
      {"put_slices",
       {{3, 4, 5}, {2, 1}},
       [](In x) {
         return x[0].clone().index_put_({1, Slice(0, 4, 2)}, x[1]);
       }},
      {"put_number",
       {{3, 4, 5}},
       [](In x) {
         return x[0].clone().index_put_({Ellipsis, indices(x[0], {0, -1})}, 2.5);
       }},
      {"put_lists",
       {{3, 4, 5}, {2, 4}},
       [](In x) {
         return x[0].clone().index_put_({indices(x[0], {2, 0}), Slice(), indices(x[0], {1, 1})}, x[1]);
       }},
      {"put_inner_mask",
       {{3, 4, 5}, {3, 1}},
       [](In x) {
         return x[0].clone().index_put_({Slice(), chosen(x[0], {4, 5})}, x[1]);
       }},
      {"put_number_by_mask",
       {{3, 4, 5}},
       [](In x) {
         return x[0].clone().index_put_({1, chosen(x[0], {4})}, 0);
       }},
      {"put_misfit",
       {{3, 4}, {3}},
       [](In x) {
         return x[0].clone().index_put_({indices(x[0], {0, 1})}, x[1]);
       },
       false},
      {"scatter",
       {{3, 5}, {3, 2}},
       [](In x) {
         return x[0].scatter(1, indices(x[0], {4, 0, 1, 2, 3, 1}).view({3, 2}), x[1]);
       }},
      {"scatter_number",
       {{4, 3}},
       [](In x) {
         return x[0].clone().scatter_(0, indices(x[0], {3, 0, 0}).view({1, 3}), 1.5);
       }},
      {"scatter_out_of_range", {{4}}, [](In x) { return x[0].scatter(0, indices(x[0], {4}), 1); }, false},
      {"repeat",
       {{2, 3}},
       [](In x) {
         return x[0].repeat({2, 1, 3});
       }},
      {"repeat_transposed",
       {{2, 3}},
       [](In x) {
         return x[0].t().repeat({1, 1});
       }},
      {"repeat_none",
       {{2, 3}},
       [](In x) {
         return x[0].repeat({0, 2});
       }},
      {"repeat_too_few", {{2, 3}}, [](In x) { return x[0].repeat({2}); }, false},
      {"repeat_interleave", {{2, 3}}, [](In x) { return x[0].repeat_interleave(3, -1); }},
      {"repeat_interleave_flat", {{2, 3}}, [](In x) { return lib::repeat_interleave(x[0], 2); }},
      {"repeat_interleave_each",
       {{3, 2}},
       [](In x) {
         return x[0].repeat_interleave(indices(x[0], {2, 0, 3}), 0);
       }},
      {"flip",
       {{3, 4, 5}},
       [](In x) {
         return x[0].flip({0, -1});
       }},
      {"flip_transposed", {{70, 90}}, [](In x) { return x[0].t().flip({1}); }},
      {"flip_all",
       {{3, 700}},
       [](In x) {
         return x[0].flip({1, 0});
       }},
      {"flip_twice",
       {{3, 4, 5}},
       [](In x) {
         return x[0].flip({1, -2});
       },
       false},
      {"roll", {{3, 4, 5}}, [](In x) { return x[0].roll({-7}, {1}); }},
      {"roll_two_dims",
       {{3, 4, 5}},
       [](In x) {
         return x[0].roll({1, 2}, {0, 2});
       }},
      {"roll_flat", {{3, 4}}, [](In x) { return lib::roll(x[0], {5}); }},
      {"multinomial_certain",
       {{1}},
       [](In x) {
         return lib::multinomial(indices(x[0], {0, 0, 3, 0, 5, 0}).view({2, 3}).to(x[0].dtype()), 4, true);
       },
       false},
      {"multinomial_negative", {{6}}, [](In x) { return lib::multinomial(x[0], 1); }, false},
      {"logsumexp",
       {{3, 4, 5}},
       [](In x) {
         return (x[0] * 3).logsumexp(Sizes{0, 2});
       }},
      {"logsumexp_large", {{3, 4}}, [](In x) { return (x[0] * 200).logsumexp(1, true); }, false},
      {"logsumexp_of_nothing_likely", {{2, 3}}, [](In x) { return (x[0].detach() - INFINITY).logsumexp(1); }, false},
      {"median", {{4, 5}}, [](In x) { return x[0].median(); }, false},
      {"median_along", {{3, 6}}, [](In x) { return std::get<0>(x[0].median(1)); }},
      {"median_indices", {{5, 3}}, [](In x) { return std::get<1>(x[0].median(0, true)); }, false},
      {"median_nan", {{2, 9}}, [](In x) { return std::get<0>((x[0].detach() + 0.8).log().median(1)); }, false},
      {"prod", {{2, 3}}, [](In x) { return (x[0] + 2).prod(); }},
      {"prod_along", {{20, 3}}, [](In x) { return (x[0] / 2 + 1).prod(0, true); }},
      {"prod_with_zeros",
       {{3, 3}},
       [](In x) {
         return (x[0] - x[0].detach() * indices(x[0], {1, 0, 0, 1, 1, 0, 0, 0, 0}).view({3, 3})).prod(1);
       },
       false},
      {"prod_integers", {{2, 3}}, [](In x) { return (x[0] * 9).to(lib::kInt32).prod(-1); }, false},
      {"lerp", {{3, 4}, {4}}, [](In x) { return lib::lerp(x[0], x[1], 0.7); }},
      {"lerp_by_tensor", {{3, 4}, {3, 4}, {3, 4}}, [](In x) { return lib::lerp(x[0], x[1], x[2]); }},
      {"addcmul", {{3, 4}, {3, 4}, {4}}, [](In x) { return lib::addcmul(x[0], x[1], x[2], 0.3); }},
      {"addcmul_in_place", {{3, 4}, {3, 4}, {3, 4}}, [](In x) { return x[0].clone().addcmul_(x[1], x[2]); }},
      {"addcdiv", {{3, 4}, {3, 4}, {3, 4}}, [](In x) { return lib::addcdiv(x[0], x[1], x[2] + 2, -2); }},
      {"nan_to_num",
       {{3, 8}},
       [](In x) { return lib::nan_to_num((x[0].detach() * 2).round().reciprocal().log() + x[0], 0.5, 3, -4); },
       false},
      {"remainder", {{3, 8}, {3, 8}}, [](In x) { return (x[0] * 5) % (x[1] + x[1].detach().sign()); }, false},
      {"remainder_by_number", {{3, 8}}, [](In x) { return (x[0] * 5) % -1.5; }},
      {"remainder_integers", {{3, 8}}, [](In x) { return (x[0] * 50).to(lib::kInt64) % 7; }, false},
      {"remainder_by_zero", {{3}}, [](In x) { return x[0].to(lib::kInt64) % 0; }, false},
      {"type_as", {{3}}, [](In x) { return x[0].type_as(x[0].to(lib::kFloat64)); }},
      {"softplus", {{3, 8}}, [](In x) { return lib::softplus(x[0] * 4); }},
      {"softplus_threshold", {{3, 8}}, [](In x) { return lib::softplus(x[0] * 60, 2, 5); }, false},
      {"elu", {{3, 8}}, [](In x) { return lib::elu(x[0] * 3, 0.7); }},
      {"max_pool1d", {{2, 3, 9}}, [](In x) { return lib::max_pool1d(x[0], 3, 2, 1); }},
      {"max_pool1d_single", {{3, 9}}, [](In x) { return lib::max_pool1d(x[0], 2); }},
      {"feature_dropout_all", {{2, 3, 2, 2}}, [](In x) { return lib::feature_dropout(x[0].detach(), 1, true); }, false},
      {"conv_same", {{2, 2, 5, 6}, {3, 2, 3, 3}}, [](In x) { return lib::conv2d(x[0], x[1], {}, 1, "same", 2); }},
      {"conv_same_even", {{2, 2, 5, 6}, {3, 2, 2, 3}}, [](In x) { return lib::conv2d(x[0], x[1], {}, 1, "same"); }},
      {"conv1d_same", {{2, 2, 7}, {3, 2, 4}}, [](In x) { return lib::conv1d(x[0], x[1], {}, 1, "same"); }},
      {"conv_same_strided",
       {{2, 2, 5, 6}, {3, 2, 3, 3}},
       [](In x) { return lib::conv2d(x[0], x[1], {}, 2, "same"); },
       false},
  };
}

}  // namespace peer
