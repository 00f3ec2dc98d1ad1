// The ops of neural networks.
#include <cmath>

#include "cases.hpp"

namespace peer {
namespace {

Tensor class_weights(const Tensor& x) { return noise_like(x, {x.size(1)}, 8) + 2; }
Tensor probabilities(const Tensor& x) { return noise_like(x, x.sizes().vec(), 9).abs(); }

Tensor last(const Tensor& x) { return x.contiguous(lib::MemoryFormat::ChannelsLast); }

Tensor normalize_batch(const Inputs& x, bool training, bool return_statistics = false) {
  const Tensor mean = noise_like(x[0], {x[0].size(1)}, 7);
  const Tensor variance = class_weights(x[0]);
  const Tensor y = lib::batch_norm(x[0], x[1], x[2], mean, variance, training, 0.3, 1e-3, false);
  return return_statistics ? lib::cat({mean, variance}) : y;
}

}  // namespace

std::vector<Case> network_cases() {
  using In = const Inputs&;
  return {
      {"softmax", {{3, 11}}, [](In x) { return lib::softmax(x[0] * 4, -1); }},
      {"softmax_inner", {{3, 5, 2}}, [](In x) { return lib::softmax(x[0], 1); }},
      {"softmax_transposed", {{3, 5}}, [](In x) { return lib::softmax(x[0].t(), 1); }},
      {"softmax_masked",
       {{4, 9}},
       [](In x) { return lib::softmax(x[0].masked_fill(x[0] > 0.3, -INFINITY), 1); },
       false},
      {"softmax_of_large", {{4, 9}}, [](In x) { return lib::log_softmax(x[0] * 1000, 1); }, false},
      {"softmax_0d", {Sizes{}}, [](In x) { return lib::softmax(x[0], 0); }},
      {"log_softmax", {{3, 11}}, [](In x) { return lib::log_softmax(x[0], 1); }},
      {"log_softmax_outer", {{5, 3}}, [](In x) { return lib::log_softmax(x[0], 0); }},

      {"conv", {{2, 2, 5, 4}, {3, 2, 3, 3}, {3}}, [](In x) { return lib::conv2d(x[0], x[1], x[2], 1, 1); }},
      {"conv_general",
       {{2, 4, 7, 6}, {6, 2, 3, 2}, {6}},
       [](In x) {
         return lib::conv2d(x[0], x[1], x[2], {2, 1}, {1, 2}, {1, 2}, 2);
       }},
      {"conv_depthwise", {{1, 3, 6, 6}, {3, 1, 3, 3}}, [](In x) { return lib::conv2d(x[0], x[1], {}, 2, 1, 1, 3); }},
      {"conv_1x1_padded", {{2, 3, 4, 4}, {2, 3, 1, 1}}, [](In x) { return lib::conv2d(x[0], x[1], {}, 3, 2); }},
      {"conv_unbatched", {{2, 5, 5}, {3, 2, 2, 2}, {3}}, [](In x) { return lib::conv2d(x[0], x[1], x[2]); }},
      {"conv_of_no_images", {{0, 2, 5, 5}, {3, 2, 2, 2}, {3}}, [](In x) { return lib::conv2d(x[0], x[1], x[2]); }},
      {"conv_large",
       {{3, 17, 23, 21}, {19, 17, 5, 5}, {19}},
       [](In x) { return lib::conv2d(x[0], x[1], x[2], 1, 2); },
       false},
      {"conv_large_double",
       {{3, 17, 33, 21}, {19, 17, 5, 5}},
       [](In x) { return lib::conv2d(x[0].to(lib::kFloat64), x[1].to(lib::kFloat64), {}, 1, 2); },
       false},
      {"max_pool", {{2, 2, 7, 19}}, [](In x) { return lib::max_pool2d(x[0], 2); }},
      {"max_pool_general",
       {{1, 2, 8, 7}},
       [](In x) {
         return lib::max_pool2d(x[0], {3, 2}, {2, 3}, {1, 0}, {1, 2}, true);
       }},
      {"max_pool_of_ties", {{1, 2, 4, 20}}, [](In x) { return lib::max_pool2d(x[0].relu(), 2); }, false},
      {"max_pool_of_nan",
       {{1, 2, 4, 20}},
       [](In x) { return lib::max_pool2d((x[0].detach() + 0.9).sqrt(), 2); },
       false},
      {"max_pool_unbatched", {{2, 4, 4}}, [](In x) { return lib::max_pool2d(x[0], 3, 1); }},
      {"avg_pool", {{2, 2, 6, 5}}, [](In x) { return lib::avg_pool2d(x[0], 3, 2, 1, true); }},
      {"avg_pool_without_padding", {{2, 2, 6, 5}}, [](In x) { return lib::avg_pool2d(x[0], 3, 2, 1, true, false); }},
      {"avg_pool_divisor", {{2, 6, 5}}, [](In x) { return lib::avg_pool2d(x[0], 2, 1, 0, false, true, 3); }},
      {"adaptive_avg_pool",
       {{2, 2, 7, 3}},
       [](In x) {
         return lib::adaptive_avg_pool2d(x[0], {3, 5});
       }},
      {"global_avg_pool",
       {{2, 3, 4, 3}},
       [](In x) {
         return lib::adaptive_avg_pool2d(x[0], {1, 1});
       }},
      {"adaptive_max_pool",
       {{2, 2, 7, 5}},
       [](In x) {
         return std::get<0>(lib::adaptive_max_pool2d(x[0], {3, 2}));
       }},

      {"layer_norm",
       {{2, 3, 5}, {3, 5}, {3, 5}},
       [](In x) {
         return lib::layer_norm(x[0], {3, 5}, x[1], x[2]);
       }},
      {"layer_norm_plain", {{9, 4}}, [](In x) { return lib::layer_norm(x[0].t(), {9}); }},
      {"layer_norm_large",
       {{300, 130}, {130}, {130}},
       [](In x) { return lib::layer_norm(x[0], {130}, x[1], x[2]); },
       false},
      {"batch_norm_1d", {{6, 3}, {3}, {3}}, [](In x) { return normalize_batch(x, true); }},
      {"batch_norm_2d", {{3, 2, 3, 2}, {2}, {2}}, [](In x) { return normalize_batch(x, true); }},
      {"batch_norm_eval", {{3, 2, 4}, {2}, {2}}, [](In x) { return normalize_batch(x, false); }},
      {"batch_norm_statistics", {{3, 2, 4}, {2}, {2}}, [](In x) { return normalize_batch(x, true, true); }, false},
      {"batch_norm_plain",
       {{5, 2, 3}},
       [](In x) { return lib::batch_norm(x[0], {}, {}, {}, {}, true, 0.1, 1e-5, false); }},

      {"conv_channels_last",
       {{2, 4, 5, 6}, {6, 2, 3, 2}, {6}},
       [](In x) {
         return lib::conv2d(last(x[0]), last(x[1]), x[2], {1, 2}, 1, 1, 2);
       }},
      {"conv_weight_channels_last", {{2, 3, 5, 4}, {2, 3, 2, 2}}, [](In x) { return lib::conv2d(x[0], last(x[1])); }},
      {"max_pool_channels_last", {{2, 3, 5, 6}}, [](In x) { return lib::max_pool2d(last(x[0]), 3, 2, 1); }},
      {"avg_pool_channels_last", {{2, 3, 5, 6}}, [](In x) { return lib::avg_pool2d(last(x[0]), 2, 1, 1); }},
      {"adaptive_pool_channels_last",
       {{2, 3, 5, 6}},
       [](In x) {
         return lib::adaptive_avg_pool2d(last(x[0]), {3, 4});
       }},
      {"batch_norm_channels_last",
       {{2, 3, 2, 4}, {3}, {3}},
       [](In x) {
         return normalize_batch({last(x[0]), x[1], x[2]}, true);
       }},
      {"pointwise_channels_last", {{2, 3, 2, 4}, {3, 1, 1}}, [](In x) { return lib::relu(last(x[0]) * x[1]).clone(); }},
      {"cat_channels_last",
       {{2, 3, 2, 4}, {2, 2, 2, 4}},
       [](In x) {
         return lib::cat({last(x[0]), last(x[1])}, 1);
       }},

      {"mse", {{3, 5}, {3, 5}}, [](In x) { return lib::mse_loss(x[0], x[1]); }},
      {"mse_unreduced", {{3, 5}, {3, 5}}, [](In x) { return lib::mse_loss(x[0], x[1], lib::Reduction::None); }},
      {"mse_kept_detached", {{3, 5}, {3, 5}}, [](In x) { return lib::mse_loss(x[0], x[1]).detach() * x[0]; }, false},
      {"l1_sum", {{3, 5}, {3, 5}}, [](In x) { return lib::l1_loss(x[0], x[1], lib::Reduction::Sum); }},
      {"bce", {{3, 5}, {3, 5}}, [](In x) { return lib::binary_cross_entropy_with_logits(x[0] * 5, x[1]); }},
      {"bce_of_large",
       {{9}},
       [](In x) { return lib::binary_cross_entropy_with_logits(x[0] * 200, probabilities(x[0])); },
       false},
      {"bce_weighted",
       {{3, 5}},
       [](In x) {
         return lib::binary_cross_entropy_with_logits(x[0], probabilities(x[0]), class_weights(x[0]),
                                                      class_weights(x[0]));
       }},
      {"nll",
       {{3, 5}},
       [](In x) {
         return lib::nll_loss(x[0], indices(x[0], {4, -100, 2}));
       }},
      {"nll_weighted",
       {{3, 5}},
       [](In x) {
         return lib::nll_loss(x[0], indices(x[0], {4, 1, 2}), class_weights(x[0]), lib::Reduction::Mean, 1);
       }},
      {"nll_unreduced",
       {{3, 5}},
       [](In x) {
         return lib::nll_loss(x[0], indices(x[0], {4, 1, 2}), {}, lib::Reduction::None);
       }},
      {"nll_all_ignored",
       {{2, 5}},
       [](In x) {
         return lib::nll_loss(x[0], indices(x[0], {-100, -100}));
       },
       false},
      {"cross_entropy",
       {{3, 5}},
       [](In x) {
         return lib::cross_entropy_loss(x[0], indices(x[0], {4, 1, 2}));
       }},
      {"cross_entropy_unbatched", {{5}}, [](In x) { return lib::cross_entropy_loss(x[0], indices(x[0], {4})[0]); }},
      {"cross_entropy_of_pixels",
       {{2, 3, 1, 2}},
       [](In x) {
         return lib::cross_entropy_loss(x[0], indices(x[0], {0, 1, 2, 2}).view({2, 1, 2}));
       }},
      {"cross_entropy_smoothed",
       {{3, 5}},
       [](In x) {
         return lib::cross_entropy_loss(x[0], indices(x[0], {4, 1, 2}), class_weights(x[0]), lib::Reduction::Mean, 1,
                                        0.2);
       }},
      {"cross_entropy_of_probabilities",
       {{3, 5}},
       [](In x) { return lib::cross_entropy_loss(x[0], probabilities(x[0]), class_weights(x[0])); }},

      {"refuses_wrong_channels", {{1, 3, 5, 5}, {2, 2, 3, 3}}, [](In x) { return lib::conv2d(x[0], x[1]); }, false},
      {"refuses_large_kernel", {{1, 2, 2, 2}, {2, 2, 3, 3}}, [](In x) { return lib::conv2d(x[0], x[1]); }, false},
      {"refuses_zero_stride", {{1, 2, 5, 5}, {2, 2, 3, 3}}, [](In x) { return lib::conv2d(x[0], x[1], {}, 0); }, false},
      {"refuses_wide_pool_padding", {{1, 2, 5, 5}}, [](In x) { return lib::max_pool2d(x[0], 2, 2, 2); }, false},
      {"refuses_wrong_norm_shape", {{3, 4}}, [](In x) { return lib::layer_norm(x[0], {3}); }, false},
      {"refuses_short_labels",
       {{3, 5}},
       [](In x) {
         return lib::nll_loss(x[0], indices(x[0], {0, 1}));
       },
       false},
      {"refuses_negative_label",
       {{2, 5}},
       [](In x) {
         return lib::nll_loss(x[0], indices(x[0], {0, -1})).cpu();
       },
       false},
  };
}

}  // namespace peer
