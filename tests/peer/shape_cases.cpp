// Views, indexing, reductions and products.
#include <cmath>

#include "cases.hpp"

namespace peer {

std::vector<Case> shape_cases() {
  using In = const Inputs&;
  return {
      {"view",
       {{2, 3, 4}},
       [](In x) {
         return x[0].reshape({6, 4}).view({3, -1, 2});
       }},
      {"reshape_copies", {{3, 4}}, [](In x) { return x[0].t().reshape({12}); }},
      {"reshape_of_strided",
       {{4, 6, 5}},
       [](In x) {
         return x[0].slice(2, 0, 5, 2).reshape({2, 12, 3});
       }},
      {"flatten", {{2, 3, 4, 2}}, [](In x) { return x[0].flatten(1, 2); }},
      {"flatten_0d", {Sizes{}}, [](In x) { return x[0].flatten(); }},
      {"permute",
       {{2, 3, 4}},
       [](In x) {
         return x[0].permute({-1, 0, 1});
       }},
      {"squeeze", {{1, 3, 1, 2}}, [](In x) { return x[0].squeeze().unsqueeze(-1).squeeze(0); }},
      {"expand",
       {{3, 1}},
       [](In x) {
         return x[0].expand({2, -1, 4});
       }},
      {"select", {{3, 4, 2}}, [](In x) { return x[0].select(1, -2); }},
      {"slice", {{5, 9}}, [](In x) { return x[0].slice(1, -7, 100, 3); }},
      {"slice_to_nothing", {{5, 3}}, [](In x) { return x[0].slice(0, 4, 2); }},
      {"narrow", {{5, 9}}, [](In x) { return x[0].narrow(1, -4, 3); }},
      {"split",
       {{7, 2}},
       [](In x) {
         const auto parts = x[0].split(3);
         return parts[0] * parts[2];
       }},
      {"split_with_sizes",
       {{2, 7}},
       [](In x) {
         return x[0].split_with_sizes({2, 0, 5}, 1)[2];
       }},
      {"chunk", {{2, 7}}, [](In x) { return x[0].chunk(3, -1)[2]; }},
      {"unbind",
       {{3, 4}},
       [](In x) {
         const auto columns = x[0].unbind(1);
         return columns[0] * columns[3];
       }},
      {"contiguous", {{3, 4}}, [](In x) { return x[0].t().contiguous(); }},
      {"clone_keeps_layout",
       {{3, 4, 2}},
       [](In x) {
         return x[0].permute({1, 2, 0}).slice(0, 1).clone();
       }},
      {"cat",
       {{2, 3}, {2, 0}, {2, 5}},
       [](In x) {
         return lib::cat({x[0], x[1], x[2], x[0]}, -1);
       }},
      {"cat_with_placeholder",
       {{2, 3}, {0}},
       [](In x) {
         return lib::cat({x[1], x[0]}, 1);
       }},
      {"stack",
       {{2, 3}, {2, 3}},
       [](In x) {
         return lib::stack({x[0], x[1]}, -1);
       }},
      {"stack_0d",
       {Sizes{}, Sizes{}},
       [](In x) {
         return lib::stack({x[0], x[1]});
       }},
      {"many_dims",
       {{2, 1, 2, 1, 2, 1, 2, 3}},
       [](In x) {
         return x[0].permute({7, 6, 5, 4, 3, 2, 1, 0}).exp().sum(Sizes{1, 5});
       }},
      {"index_select",
       {{2, 4, 3}},
       [](In x) {
         return x[0].index_select(1, indices(x[0], {3, 0, 3}));
       }},
      {"index_select_last",
       {{3, 4}},
       [](In x) {
         return x[0].t().index_select(-1, indices(x[0], {2, 2, 0, 1}));
       }},
      {"gather",
       {{3, 4}},
       [](In x) {
         return x[0].gather(0, indices(x[0], {2, 2, 0, 1}).view({2, 2}));
       }},
      {"embedding",
       {{5, 3}},
       [](In x) {
         return lib::embedding(x[0], indices(x[0], {4, 0, 4, 2}).view({2, 2}));
       }},
      {"embedding_with_padding",
       {{5, 3}},
       [](In x) {
         return lib::embedding(x[0], indices(x[0], {4, 0, 4, 2}), 4);
       },
       false},

      {"sum_all", {{3, 4}}, [](In x) { return x[0].sum(); }},
      {"sum_dims",
       {{3, 4, 5}},
       [](In x) {
         return x[0].sum(Sizes{0, -1});
       }},
      {"sum_keepdim", {{20, 3, 17}}, [](In x) { return x[0].sum(1, true); }},
      {"sum_outer", {{40, 19}}, [](In x) { return x[0].sum(0); }},
      {"sum_0d", {Sizes{}}, [](In x) { return x[0].sum(0); }},
      {"sum_of_nothing", {{0, 3}}, [](In x) { return x[0].sum(0); }},
      {"sum_of_bool", {{5, 7}}, [](In x) { return (x[0] > 0).sum(1); }, false},
      {"sum_to_double", {{5, 7}}, [](In x) { return x[0].sum(lib::kFloat64); }, false},
      {"sum_of_many", {{300, 301}}, [](In x) { return x[0].t().sum(); }, false},
      {"mean_dims",
       {{3, 4, 5}},
       [](In x) {
         return x[0].mean(Sizes{1, 2}, true);
       }},
      {"mean_of_nothing", {{0, 3}}, [](In x) { return x[0].mean(); }, false},
      {"max_all", {{5, 7}}, [](In x) { return x[0].max(); }},
      {"min_of_ties", {{5, 7}}, [](In x) { return x[0].relu().min(); }, false},
      {"max_dim", {{5, 20}}, [](In x) { return std::get<0>(x[0].max(1)); }},
      {"min_dim_keepdim", {{20, 9}}, [](In x) { return std::get<0>(x[0].min(0, true)); }},
      {"max_0d", {Sizes{}}, [](In x) { return std::get<0>(x[0].max(0)); }},
      {"max_indices_of_ties", {{5, 20}}, [](In x) { return std::get<1>(x[0].clamp(-1, 0).max(1)); }, false},
      {"max_with_nan", {{4, 20}}, [](In x) { return std::get<1>(x[0].sqrt().max(1)); }, false},
      {"amax",
       {{3, 4, 5}},
       [](In x) {
         return x[0].amax(Sizes{0, 2});
       }},
      {"argmax_all", {{4, 5}}, [](In x) { return x[0].t().argmax(); }, false},
      {"argmin_dim", {{4, 5, 3}}, [](In x) { return x[0].argmin(1, true); }, false},
      {"argmax_of_many", {{70001}}, [](In x) { return x[0].argmax(); }, false},
      {"all_any", {{4, 3}}, [](In x) { return (x[0] > -0.7).all(1) * 1 + (x[0] > 0.7).any(1) * 2; }, false},
      {"var_all", {{4, 5}}, [](In x) { return x[0].var(); }},
      {"var_biased", {{4, 5}}, [](In x) { return x[0].var(false); }},
      {"var_dims",
       {{3, 4, 5}},
       [](In x) {
         return x[0].var(Sizes{0, 2}, false, true);
       }},
      {"var_far_from_zero", {{50}}, [](In x) { return (x[0] + 1000).var(); }, false},
      {"var_of_one", {{1}}, [](In x) { return x[0].detach().var(); }, false},
      {"std_dim", {{4, 5}}, [](In x) { return x[0].std(1); }},
      {"std_of_constant", {{5}}, [](In x) { return (x[0] * 0).std(); }, false},
      {"norm", {{4, 5}}, [](In x) { return x[0].norm(); }},
      {"norm_1", {{4, 5}}, [](In x) { return x[0].norm(1, Sizes{1}); }},
      {"norm_3", {{4, 5}}, [](In x) { return x[0].norm(3, Sizes{0}, true); }},
      {"norm_infinity", {{4, 5}}, [](In x) { return x[0].norm(INFINITY); }},
      {"norm_at_zero", {{5}}, [](In x) { return (x[0] * 0).norm(); }, false},

      {"mm", {{3, 4}, {4, 5}}, [](In x) { return x[0].mm(x[1]); }},
      {"mm_transposed", {{4, 3}, {5, 4}}, [](In x) { return lib::matmul(x[0].t(), x[1].t()); }},
      {"mm_large", {{67, 45}, {45, 83}}, [](In x) { return lib::matmul(x[0], x[1]); }, false},
      {"mm_strided",
       {{3, 8}, {4, 10}},
       [](In x) {
         const Tensor right = x[1].slice(1, 0, 5);
         return lib::matmul(x[0].slice(1, 0, 8, 2), right);
       }},
      {"mm_without_inner", {{3, 0}, {0, 2}}, [](In x) { return lib::matmul(x[0], x[1]); }},
      {"mm_of_integers",
       {{3, 4}, {4, 5}},
       [](In x) { return lib::matmul((x[0] * 9).to(lib::kInt64), (x[1] * 9).to(lib::kInt64)); },
       false},
      {"dot", {{5}, {5}}, [](In x) { return lib::dot(x[0], x[1]); }},
      {"matrix_vector", {{3, 4}, {4}}, [](In x) { return lib::matmul(x[0], x[1]); }},
      {"vector_matrix", {{4}, {4, 3}}, [](In x) { return lib::matmul(x[0], x[1]); }},
      {"bmm", {{2, 3, 4}, {2, 4, 5}}, [](In x) { return lib::bmm(x[0], x[1]); }},
      {"batch_matrix", {{2, 3, 4}, {4, 5}}, [](In x) { return lib::matmul(x[0], x[1]); }},
      {"strided_batch_matrix", {{3, 2, 4}, {4, 5}}, [](In x) { return lib::matmul(x[0].transpose(0, 1), x[1]); }},
      {"matrix_batch", {{3, 4}, {2, 4, 5}}, [](In x) { return lib::matmul(x[0], x[1]); }},
      {"batch_vector", {{2, 3, 4}, {4}}, [](In x) { return lib::matmul(x[0], x[1]); }},
      {"vector_batch", {{4}, {2, 4, 3}}, [](In x) { return lib::matmul(x[0], x[1]); }},
      {"broadcast_batches", {{2, 1, 3, 4}, {5, 4, 2}}, [](In x) { return lib::matmul(x[0], x[1]); }},
      {"batch_of_one", {{1, 3, 4}, {2, 4, 5}}, [](In x) { return lib::matmul(x[0], x[1]); }},
      {"attention_heads",
       {{2, 5, 3, 4}, {2, 5, 3, 4}},
       [](In x) {
         return lib::matmul(x[0].transpose(1, 2), x[1].permute({0, 2, 3, 1}));
       }},
      {"addmm", {{3, 1}, {3, 4}, {4, 5}}, [](In x) { return lib::addmm(x[0], x[1], x[2]); }},
      {"linear", {{3, 4}, {5, 4}, {5}}, [](In x) { return lib::linear(x[0], x[1], x[2]); }},
      {"linear_of_vector", {{4}, {5, 4}, {5}}, [](In x) { return lib::linear(x[0], x[1], x[2]); }},
      {"linear_of_strided",
       {{2, 3, 4}, {5, 4}, {5}},
       [](In x) { return lib::linear(x[0].transpose(0, 1), x[1], x[2]); }},
      {"linear_of_no_rows", {{0, 4}, {5, 4}, {5}}, [](In x) { return lib::linear(x[0], x[1], x[2]); }},

      {"refuses_two_unknown_sizes",
       {{3, 4}},
       [](In x) {
         return x[0].reshape({-1, -1});
       },
       false},
      {"refuses_unknown_size_of_nothing",
       {{0, 4}},
       [](In x) {
         return x[0].reshape({0, -1});
       },
       false},
      {"refuses_repeated_dim",
       {{3, 4}},
       [](In x) {
         return x[0].sum(Sizes{1, -1});
       },
       false},
      {"refuses_short_permutation", {{3, 4}}, [](In x) { return x[0].permute({0}); }, false},
      {"refuses_shrinking_expand",
       {{3, 4}},
       [](In x) {
         return x[0].expand({3, 2});
       },
       false},
      {"refuses_long_narrow", {{3, 4}}, [](In x) { return x[0].narrow(0, 2, 2); }, false},
      {"refuses_row_past_end", {{3, 4}}, [](In x) { return x[0][3]; }, false},
      {"refuses_negative_index", {{3, 4}}, [](In x) { return x[0].index_select(0, indices(x[0], {-1})).cpu(); }, false},
      {"refuses_large_index",
       {{3, 4}},
       [](In x) {
         return x[0].gather(1, indices(x[0], {4}).view({1, 1})).cpu();
       },
       false},
      {"refuses_max_of_nothing", {{0, 4}}, [](In x) { return x[0].max(); }, false},
      {"refuses_integer_mean", {{4}}, [](In x) { return x[0].to(lib::kInt64).mean(); }, false},
      {"refuses_mixed_product", {{3, 3}}, [](In x) { return x[0].mm(x[0].to(lib::kFloat64)); }, false},
      {"refuses_ragged_cat",
       {{2, 3}, {3, 2}},
       [](In x) {
         return lib::cat({x[0], x[1]});
       },
       false},
  };
}

}  // namespace peer
