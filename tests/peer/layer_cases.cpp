// Sorting, masks, resizing, attention, and the rarer convolutions and norms.
#include <cmath>

#include "cases.hpp"

namespace peer {
namespace {

constexpr std::optional<double> kScale = 1.7;

Tensor pattern(const Tensor& like, const Sizes& sizes) { return noise_like(like, sizes, 5) > -0.2; }

Tensor places(const Tensor& like, const Sizes& sizes, int limit) {
  return ((noise_like(like, sizes, 6) + 1) * limit / 2).floor().to(lib::kInt64);
}

Tensor both(const std::tuple<Tensor, Tensor>& found) {
  return std::get<0>(found) * (std::get<1>(found) + 1).detach().to(lib::kFloat32);
}

}  // namespace

std::vector<Case> layer_cases() {
  using In = const Inputs&;
  return {
      {"sort", {{3, 70}}, [](In x) { return std::get<0>(lib::sort(x[0])); }},
      {"sort_descending", {{5, 2, 3}}, [](In x) { return std::get<0>(x[0].sort(0, true)); }},
      {"sort_indices", {{4, 6}}, [](In x) { return std::get<1>(x[0].sort(-2)); }, false},
      {"sort_0d", {Sizes{}}, [](In x) { return std::get<0>(x[0].sort()); }},
      {"sort_nothing", {{0, 3}}, [](In x) { return std::get<0>(x[0].sort(0)); }},
      {"sort_nan", {{9}}, [](In x) { return std::get<0>(x[0].detach().log().sort()); }, false},
      {"sort_integers", {{2, 9}}, [](In x) { return std::get<0>((x[0] * 9).to(lib::kInt64).sort(1, true)); }, false},
      {"argsort", {{3, 7}}, [](In x) { return x[0].argsort(1, true); }, false},
      {"topk", {{3, 40}}, [](In x) { return std::get<0>(lib::topk(x[0], 3)); }},
      {"topk_smallest", {{7, 3}}, [](In x) { return both(x[0].topk(4, 0, false)); }},
      {"topk_none", {{7, 3}}, [](In x) { return std::get<0>(x[0].topk(0)); }},
      {"topk_too_many", {{7, 3}}, [](In x) { return std::get<0>(x[0].topk(4)); }, false},
      {"cumsum", {{2, 300}}, [](In x) { return lib::cumsum(x[0], -1); }},
      {"cumsum_outer", {{2, 90, 270}}, [](In x) { return x[0].cumsum(1); }, false},
      {"cumsum_0d", {Sizes{}}, [](In x) { return x[0].cumsum(0); }},
      {"cumsum_bool", {{3, 5}}, [](In x) { return (x[0] > 0).cumsum(0); }, false},
      {"tril", {{2, 4, 5}}, [](In x) { return lib::tril(x[0]); }},
      {"tril_below", {{5, 3}}, [](In x) { return x[0].tril(-2); }},
      {"triu_above", {{3, 5}}, [](In x) { return x[0].triu(1); }},
      {"triu_bool", {{3, 5}}, [](In x) { return (x[0] > 0).triu(-9); }, false},
      {"tril_of_list", {{3}}, [](In x) { return x[0].tril(); }, false},
      {"one_hot",
       {{1}},
       [](In x) {
         return lib::one_hot(places(x[0], {2, 3}, 4), 5);
       },
       false},
      {"scatter_add",
       {{4, 3}, {6, 3}},
       [](In x) {
         return lib::scatter_add(x[0], 0, places(x[0], {6, 3}, 4), x[1]);
       }},
      {"scatter_add_in_place",
       {{3, 4}, {3, 6}},
       [](In x) {
         return x[0].clone().scatter_add_(-1, places(x[0], {3, 6}, 4), x[1]);
       }},
      {"scatter_add_counts",
       {{1}},
       [](In x) {
         const Tensor index = places(x[0], {20}, 4);
         return indices(x[0], {0, 1, 2, 3}).scatter_add(0, index, lib::ones_like(index));
       },
       false},
      {"scatter_add_misfit",
       {{4, 3}, {2, 3}},
       [](In x) {
         return x[0].scatter_add(0, places(x[0], {6, 3}, 4), x[1]);
       },
       false},
      {"index_by_positions",
       {{4, 5, 2}},
       [](In x) {
         return x[0].index({places(x[0], {3, 1}, 4), indices(x[0], {-1, 0})});
       }},
      {"one_hot_counting",
       {{1}},
       [](In x) {
         return lib::one_hot(indices(x[0], {0, 3, 1}));
       },
       false},
      {"index",
       {{4, 5}},
       [](In x) {
         return x[0].index({pattern(x[0], {4, 5})});
       }},
      {"index_rows", {{6, 3}}, [](In x) { return x[0].index({pattern(x[0], {6})}); }},
      {"index_nothing", {{6, 3}}, [](In x) { return x[0].index({x[0] > 5}); }, false},
      {"index_misfit", {{6, 3}}, [](In x) { return x[0].index({pattern(x[0], {3})}); }, false},
      {"masked_select",
       {{4, 5}},
       [](In x) {
         return x[0].masked_select(pattern(x[0], {4, 5}));
       }},
      {"nonzero", {{3, 2, 4}}, [](In x) { return x[0].relu().nonzero().contiguous(); }, false},
      {"index_put_number",
       {{6, 3}},
       [](In x) {
         return x[0].clone().index_put_({pattern(x[0], {6, 1}).squeeze(1)}, 2);
       }},

      {"pad",
       {{2, 3, 4}},
       [](In x) {
         return lib::pad(x[0], {1, 2, 0, 1}, "constant", 1.5);
       }},
      {"pad_cutting",
       {{5, 4}},
       [](In x) {
         return lib::constant_pad_nd(x[0], {-1, 2, 3, -2});
       }},
      {"pad_odd",
       {{5, 4}},
       [](In x) {
         return lib::constant_pad_nd(x[0], {1, 2, 3});
       },
       false},
      {"pad_circular",
       {{1, 2, 3, 4}},
       [](In x) {
         return lib::pad(x[0], {4, 1, 2, 3}, "circular");
       }},
      {"pad_circular_cutting",
       {{1, 2, 3, 4}},
       [](In x) {
         return lib::pad(x[0], {-1, 2, 1, -1}, "circular");
       }},
      {"upsample_to_same_size",
       {{1, 2, 4}},
       [](In x) { return lib::upsample_linear1d(x[0], lib::IntArrayRef(Sizes{4}), false, std::optional(1.2)); }},
      {"pad_reflect",
       {{2, 2, 3, 4}},
       [](In x) {
         return lib::pad(x[0], {3, 1, 2, 0}, "reflect");
       }},
      {"pad_reflect_too_far",
       {{2, 2, 3}},
       [](In x) {
         return lib::pad(x[0], {3, 1}, "reflect");
       },
       false},
      {"pad_replicate",
       {{2, 2, 3}},
       [](In x) {
         return lib::pad(x[0], {5, -1}, "replicate");
       }},
      {"upsample_nearest",
       {{2, 2, 3, 14}},
       [](In x) {
         return lib::upsample_nearest2d(x[0], {7, 46});
       }},
      {"upsample_nearest_scaled",
       {{1, 2, 5}},
       [](In x) { return lib::upsample_nearest1d(x[0], lib::IntArrayRef(Sizes{8}), kScale); }},
      {"upsample_bilinear",
       {{2, 2, 3, 5}},
       [](In x) {
         return lib::upsample_bilinear2d(x[0], {7, 3}, false);
       }},
      {"upsample_corners",
       {{1, 2, 3, 5}},
       [](In x) {
         return lib::upsample_bilinear2d(x[0], {1, 11}, true);
       }},
      {"upsample_linear_scaled",
       {{1, 2, 5}},
       [](In x) { return lib::upsample_linear1d(x[0], lib::IntArrayRef(Sizes{8}), false, kScale); }},

      {"conv1d", {{2, 4, 11}, {6, 2, 3}, {6}}, [](In x) { return lib::conv1d(x[0], x[1], x[2], 2, 1, 2, 2); }},
      {"conv1d_unbatched", {{3, 7}, {2, 3, 2}}, [](In x) { return lib::conv1d(x[0], x[1]); }},
      {"conv_transpose",
       {{2, 3, 4, 5}, {3, 2, 4, 4}, {2}},
       [](In x) { return lib::conv_transpose2d(x[0], x[1], x[2], 2, 1); }},
      {"conv_transpose_general",
       {{1, 4, 3, 4}, {4, 3, 3, 2}},
       [](In x) {
         return lib::conv_transpose2d(x[0], x[1], {}, {3, 2}, {1, 0}, {2, 1}, 2, {1, 2});
       }},
      {"conv_transpose_beyond",
       {{1, 2, 3, 3}, {2, 2, 2, 2}},
       [](In x) { return lib::conv_transpose2d(x[0], x[1], {}, 1, 0, 2, 1, 3); },
       false},
      {"conv_transpose_misfit",
       {{1, 2, 3, 3}, {3, 2, 2, 2}},
       [](In x) { return lib::conv_transpose2d(x[0], x[1]); },
       false},
      {"group_norm", {{2, 6, 3, 2}, {6}, {6}}, [](In x) { return lib::group_norm(x[0], 2, x[1], x[2]); }},
      {"group_norm_plain", {{3, 6}}, [](In x) { return lib::group_norm(x[0], 2); }},
      {"group_norm_misfit", {{3, 6}}, [](In x) { return lib::group_norm(x[0], 4); }, false},

      {"attention",
       {{2, 3, 5, 4}, {2, 3, 6, 4}, {2, 3, 6, 4}},
       [](In x) { return lib::scaled_dot_product_attention(x[0], x[1], x[2]); }},
      {"attention_causal",
       {{1, 2, 5, 4}, {1, 2, 7, 4}, {1, 2, 7, 4}},
       [](In x) { return lib::scaled_dot_product_attention(x[0], x[1], x[2], {}, 0, true, 0.7); }},
      {"attention_masked",
       {{1, 2, 5, 4}, {1, 2, 3, 4}, {1, 2, 3, 4}},
       [](In x) {
         const Tensor mask = noise_like(x[0], {5, 3}, 4).masked_fill(pattern(x[0], {5, 3}), -INFINITY);
         return lib::scaled_dot_product_attention(x[0], x[1], x[2], mask);
       }},
      {"attention_of_a_long_sequence",
       {{1, 1, 2100, 4}, {1, 1, 2000, 4}, {1, 1, 2000, 4}},
       [](In x) { return lib::scaled_dot_product_attention(x[0], x[1], x[2], {}, 0, true); },
       false},
      {"attention_in_parts",
       {{2, 3, 520, 4}, {2, 3, 510, 4}, {2, 3, 510, 4}},
       [](In x) { return lib::scaled_dot_product_attention(x[0], x[1], x[2], {}, 0, true); },
       false},
  };
}

}  // namespace peer
