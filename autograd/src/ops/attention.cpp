// Like PyTorch's kernel for CUDA, this keeps no matrix of scores: it works through the batch and the heads a few at a
// time, and the backward computes their scores again.
#include <cmath>

#include <tare/autograd/factories.hpp>
#include <tare/autograd/functional.hpp>

#include "autograd/internal/graph.hpp"
#include "base/internal/fail.hpp"
#include "tensor/internal/generate.hpp"
#include "tensor/internal/layout.hpp"

namespace tare {

using namespace detail;

namespace {

struct Attention {
  /// The scores of one part, unless a single head has more.
  static constexpr std::int64_t kMostScores = 1 << 19;

  /// Before dropout.
  Tensor weights(const Tensor& query, const Tensor& key, const Tensor& mask) const {
    Tensor scores = matmul(query * scale, key.transpose(-2, -1));
    if (is_causal) {
      const auto places = [&](std::int64_t dim) { return arange(scores.size(dim), scores.device()); };
      scores.masked_fill_(places(-1) > places(-2).unsqueeze(1), -INFINITY);
    }
    if (!mask.defined() || scores.numel() == 0) return softmax(scores, -1);
    mask.dtype() == kBool ? scores.masked_fill_(~mask, -INFINITY) : scores.add_(mask);
    // A query that may look nowhere gets zeros.
    const Tensor blind = scores.detach().amax(-1, /*keepdim=*/true) == -INFINITY;
    return softmax(scores.masked_fill_(blind, 0), -1).masked_fill(blind, 0);
  }

  Tensor attend(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& mask) const {
    return matmul(dropout(weights(query, key, mask), dropout_p, true), value);
  }

  /// Calls `body` with matching parts of the tensors, of which the first two are the queries and the keys.
  template <class Body>
  static void for_each_part(const Tensors& whole, const Body& body, std::int64_t dim = 0) {
    const Tensor& query = whole[0];
    const std::int64_t scores = query.numel() / query.size(-1) * whole[1].size(-2);
    if (scores <= kMostScores || dim == query.dim() - 2) return body(whole);
    const std::int64_t step = std::max<std::int64_t>(kMostScores / (scores / query.size(dim)), 1);
    for (std::int64_t start = 0; start < query.size(dim); start += step) {
      Tensors parts;
      for (const Tensor& tensor : whole)
        parts.push_back(tensor.defined() ? tensor.slice(dim, start, start + step) : tensor);
      for_each_part(parts, body, dim + 1);
    }
  }

  Gradients differentiate(const Backward& pass) const {
    Tensors all{pass.saved(0), pass.saved(1), pass.saved(2), pass.saved(3), pass.grad()};
    for (std::size_t i = 0; i < 3; ++i) all.push_back(pass.needs(i) ? empty_like(all[i]) : Tensor());
    const StateGuard same_numbers([&](ThreadState& state) { compute::repeat_draws(state, draws); });
    for_each_part(all, [&](const Tensors& part) {
      const Tensor all_weights = weights(part[0], part[1], part[3]);
      const Tensor kept = dropout(all_weights, dropout_p, true);
      if (pass.needs(2)) part[7].copy_(matmul(kept.transpose(-2, -1), part[4]));
      Tensor slopes = kept * matmul(part[4], part[2].transpose(-2, -1));
      slopes = slopes - all_weights * slopes.sum(-1, /*keepdim=*/true);
      if (pass.needs(0)) part[5].copy_(matmul(slopes, part[1]) * scale);
      if (pass.needs(1)) part[6].copy_(matmul(slopes.transpose(-2, -1), part[0]) * scale);
    });
    return {all[5], all[6], all[7]};
  }

  double scale;
  double dropout_p;
  bool is_causal;
  std::shared_ptr<compute::Draws> draws = std::make_shared<compute::Draws>();
};

}  // namespace

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const Tensor& attn_mask, double dropout_p, bool is_causal,
                                    std::optional<double> scale, CallSite site) {
  const OpScope scope("scaled_dot_product_attention", site);
  if (std::min({query.dim(), key.dim(), value.dim()}) < 2 || query.size(-1) != key.size(-1) ||
      key.size(-2) != value.size(-2)) {
    fail("the query, key and value are {}, {} and {}, but must be [..., l, e], [..., s, e] and [..., s, v]",
         query.sizes(), key.sizes(), value.sizes());
  }
  require_floating(array_of(query), "query");
  if (attn_mask.defined() && attn_mask.dtype() != kBool)
    require_floating(array_of(attn_mask), "mask, if it is not bool,");
  Attention attention{scale.value_or(1 / std::sqrt(query.size(-1))), dropout_p, is_causal};

  const auto has_batch_of_query = [&](const Tensor& x) {
    return x.dim() == query.dim() && std::equal(x.sizes().begin(), x.sizes().end() - 2, query.sizes().begin());
  };
  if (!has_batch_of_query(key) || !has_batch_of_query(value) || is_recorded(attn_mask) || query.numel() == 0)
    return attention.attend(query, key, value, attn_mask);

  Shape sizes = query.sizes();
  sizes.back() = key.size(-2);
  const Tensor mask = attn_mask.defined() ? attn_mask.detach().expand(sizes) : Tensor();
  sizes.back() = value.size(-1);
  // In the order of the queries, so that heads that were split off join again without a copy.
  const Shape order = compute::memory_order(array_of(query));
  Tensor result =
      wrap_unchecked(Array(sizes, order.empty() ? contiguous_strides(sizes) : compute::strides_in_order(sizes, order),
                           query.dtype(), query.device()));
  {
    const StateGuard noted([&](ThreadState& state) { compute::note_draws(state, attention.draws); });
    Attention::for_each_part(
        {query.detach(), key.detach(), value.detach(), mask, result.detach()},
        [&](const Tensors& part) { part[4].copy_(attention.attend(part[0], part[1], part[2], part[3])); });
  }
  if (!is_recorded(query, key, value)) return result;
  // PyTorch keeps the result too, and a number for each query.
  sizes.back() = 1;
  record("attention", result, {query, key, value}, {query, key, value, mask, result, zeros(sizes, query.options())},
         [attention](const Backward& pass) { return attention.differentiate(pass); });
  return result;
}

}  // namespace tare
