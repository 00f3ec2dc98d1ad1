#pragma once

#include <cstdint>
#include <tuple>

#include <tare/nn/layers.hpp>

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Woverloaded-virtual"

namespace tare::nn {

struct MultiheadAttentionOptions {
  double dropout = 0;
  bool bias = true;
  bool batch_first = false;
};

/// A bool mask is true where a query may not look. A floating-point one is added to the scores.
struct AttendOptions {
  /// [batch, keys].
  Tensor key_padding_mask{};
  /// Without the weights it keeps no [queries, keys] matrix for backward.
  bool need_weights = true;
  /// [queries, keys] or [batch x heads, queries, keys].
  Tensor attn_mask{};
  bool average_attn_weights = true;
  /// No query looks at a later key. It needs no attn_mask.
  bool is_causal = false;
};

/// Inputs are [length, batch, embed_dim], or [length, embed_dim] for one sequence. Returns the output and the weights.
class MultiheadAttention : public detail::LayerOf<MultiheadAttention> {
 public:
  MultiheadAttention(std::int64_t embed_dim, std::int64_t num_heads, const MultiheadAttentionOptions& options = {},
                     CallSite site = {});
  void reset_parameters() override;

  std::tuple<Tensor, Tensor> operator()(const Tensor& query, const Tensor& key, const Tensor& value,
                                        const AttendOptions& options = {}, CallSite site = {}) const;
  auto forward(const Tensor& query, const Tensor& key, const Tensor& value, const AttendOptions& options = {},
               CallSite site = {}) const {
    return (*this)(query, key, value, options, site);
  }

  Parameter in_proj_weight;
  Parameter in_proj_bias;
  Linear out_proj;

 private:
  Tensor compute(const Tensor& x) const override;

  std::int64_t heads_;
  MultiheadAttentionOptions options_;
};

}  // namespace tare::nn

#pragma GCC diagnostic pop
