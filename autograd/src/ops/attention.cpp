// Like PyTorch's kernel for CUDA, this keeps no matrix of scores: it works through the batch, the heads and the
// queries a few at a time, and the backward computes their scores again. Where cuDNN has one kernel for it all, that
// runs.
#include <cmath>

#include <tare/autograd/factories.hpp>
#include <tare/autograd/functional.hpp>
#include <tare/autograd/grad_mode.hpp>

#include "autograd/internal/autocast.hpp"
#include "autograd/internal/graph.hpp"
#include "base/internal/fail.hpp"
#include "tensor/internal/compute.hpp"
#include "tensor/internal/generate.hpp"
#include "tensor/internal/layout.hpp"

namespace tare {

using namespace detail;

namespace {

/// On a CPU a part should fit in the cache. A GPU needs large parts to be busy, so there they grow with the queries.
std::int64_t most_scores_at_once(const Tensor& query) {
  return std::clamp<std::int64_t>(is_real_gpu(query.device()) ? 8 * query.numel() : 0, 1 << 19, 1 << 24);
}

struct Attention {
  /// The tensors that the work is on, or matching parts of them. Any but the first three may be undefined.
  struct Part {
    Tensor query, key, value, mask;
    Tensor output{};  ///< The result, or in the backward its gradient.
    Tensor query_grad{}, key_grad{}, value_grad{};
    std::int64_t first_query = 0;

    /// Scores are too large and too close together for half precision, so the work is done on float32 copies.
    Part widened() const {
      const auto wide = [](const Tensor& x) { return x.defined() ? x.to(arithmetic_dtype(x.dtype())) : x; };
      return {wide(query), wide(key), wide(value), mask, output, query_grad, key_grad, value_grad, first_query};
    }

    Part slice(std::int64_t dim, std::int64_t start, std::int64_t end) const {
      const bool cuts_queries = dim == query.dim() - 2;  // They all need every key and value.
      const auto cut = [&](const Tensor& x) { return x.defined() ? x.slice(dim, start, end) : x; };
      const auto cut_keys = [&](const Tensor& x) { return cuts_queries ? x : cut(x); };
      return {cut(query),         cut_keys(key),        cut_keys(value),
              cut(mask),          cut(output),          cut(query_grad),
              cut_keys(key_grad), cut_keys(value_grad), first_query + (cuts_queries ? start : 0)};
    }

    std::int64_t scores() const { return query.numel() / query.size(-1) * key.size(-2); }

    Part with_keys_before(std::int64_t end) const {
      const auto cut = [&](const Tensor& x, std::int64_t dim = -2) { return x.defined() ? x.slice(dim, 0, end) : x; };
      return {query,      cut(key),      cut(value),      cut(mask, -1), output,
              query_grad, cut(key_grad), cut(value_grad), first_query};
    }
  };

  /// Before dropout.
  Tensor weights(const Part& part) const {
    const Tensor scores = matmul(part.query * scale, part.key.transpose(-2, -1));
    if (is_causal) {
      // Every query of the part may look at the keys before its first.
      const Tensor later = scores.slice(-1, part.first_query);
      const auto places = [&](std::int64_t dim) { return arange(later.size(dim), later.device()); };
      later.masked_fill_(places(-1) > places(-2).unsqueeze(1), -INFINITY);
    }
    if (!part.mask.defined() || scores.numel() == 0) return softmax(scores, -1);
    part.mask.dtype() == kBool ? scores.masked_fill_(~part.mask, -INFINITY) : scores.add_(part.mask);
    // A query that may look nowhere gets zeros.
    const Tensor blind = scores.detach().amax(-1, /*keepdim=*/true) == -INFINITY;
    return softmax(scores.masked_fill_(blind, 0), -1).masked_fill(blind, 0);
  }

  Tensor attend(const Part& part) const { return matmul(dropout(weights(part), dropout_p, true), part.value); }

  /// Causal queries go in up to eight blocks, each without the keys that it may not look at. That skips nearly half.
  /// In half precision they do not, since the keys' gradients would be rounded after each block. On a GPU they do not
  /// if one part takes them all, unless dropout must draw the same numbers as on the other devices.
  void for_each_part(const Part& whole, const auto& body) const {
    const std::int64_t queries = whole.query.size(-2);
    const bool fits_gpu = is_real_gpu(whole.query.device()) && dropout_p == 0 && whole.scores() <= most_scores;
    if (!is_causal || is_half(whole.query.dtype()) || fits_gpu) return for_each_small_part(whole, body, 0);
    const std::int64_t step = std::max<std::int64_t>(64, divide_up(queries, 8));
    for (std::int64_t start = 0; start < queries; start += step) {
      const Part block = whole.slice(whole.query.dim() - 2, start, start + step);
      for_each_small_part(block.with_keys_before(std::min(start + step, queries)), body, 0);
    }
  }

  void for_each_small_part(const Part& whole, const auto& body, std::int64_t dim) const {
    const Tensor& query = whole.query;
    const std::int64_t scores = whole.scores();
    if (scores <= most_scores || dim == query.dim() - 1) return body(whole.widened());
    const std::int64_t step = std::max<std::int64_t>(most_scores / (scores / query.size(dim)), 1);
    for (std::int64_t start = 0; start < query.size(dim); start += step)
      for_each_small_part(whole.slice(dim, start, start + step), body, dim + 1);
  }

  bool fuse(const Tensors& operands) const {
    std::vector<Array> arrays;
    for (const Tensor& operand : operands) arrays.push_back(array_of(operand));
    return compute::fused_attention(arrays, scale, is_causal);
  }

  Gradients differentiate(const Backward& pass) const {
    if (was_fused && !GradMode::is_enabled()) {
      const Tensors saved = {pass.saved(0), pass.saved(1), pass.saved(2), pass.saved(4), pass.saved(5)};
      const Tensor grad =
          pass.grad().strides() == saved[3].strides() ? pass.grad() : empty_like(saved[3]).copy_(pass.grad());
      const Tensors grads = {empty_like(saved[0]), empty_like(saved[1]), empty_like(saved[2])};
      if (fuse({saved[0], saved[1], saved[2], saved[3], saved[4], grad, grads[0], grads[1], grads[2]}))
        return {grads[0], grads[1], grads[2]};
    }
    const auto room_for = [&](std::size_t i) { return pass.needs(i) ? zeros_like(pass.saved(i)) : Tensor(); };
    const Part all{pass.saved(0), pass.saved(1), pass.saved(2), pass.saved(3),
                   pass.grad(),   room_for(0),   room_for(1),   room_for(2)};
    const StateGuard same_numbers([&](ThreadState& state) { compute::repeat_draws(state, draws); });
    for_each_part(all, [&](const Part& part) {
      const Tensor grad = part.output.to(part.query.dtype());
      const Tensor all_weights = weights(part);
      const Tensor kept = dropout(all_weights, dropout_p, true);
      if (pass.needs(2)) part.value_grad.add_(matmul(kept.transpose(-2, -1), grad));
      const Tensor slopes = matmul(grad, part.value.transpose(-2, -1)).mul_(kept);
      slopes.sub_(all_weights * slopes.sum(-1, /*keepdim=*/true));
      if (pass.needs(0)) part.query_grad.copy_(matmul(slopes, part.key).mul_(scale));
      if (pass.needs(1)) part.key_grad.add_(matmul(slopes.transpose(-2, -1), part.query).mul_(scale));
    });
    return {all.query_grad, all.key_grad, all.value_grad};
  }

  double scale;
  double dropout_p;
  bool is_causal;
  std::int64_t most_scores;
  bool was_fused = false;
  std::shared_ptr<compute::Draws> draws = std::make_shared<compute::Draws>();
};

}  // namespace

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const Tensor& attn_mask, double dropout_p, bool is_causal,
                                    std::optional<double> scale, CallSite site) {
  const OpScope scope("scaled_dot_product_attention", site);
  if (is_autocasting())
    return with_autocast("scaled_dot_product_attention", scaled_dot_product_attention, query, key, value, attn_mask,
                         dropout_p, is_causal, scale, site);
  if (std::min({query.dim(), key.dim(), value.dim()}) < 2 || query.size(-1) != key.size(-1) ||
      key.size(-2) != value.size(-2)) {
    fail("the query, key and value are {}, {} and {}, but must be [..., l, e], [..., s, e] and [..., s, v]",
         query.sizes(), key.sizes(), value.sizes());
  }
  require_floating(array_of(query), "query");
  require_alike(array_of(query), array_of(key));
  require_alike(array_of(query), array_of(value));
  if (attn_mask.defined() && attn_mask.dtype() != kBool)
    require_floating(array_of(attn_mask), "mask, if it is not bool,");
  Attention attention{scale.value_or(1 / std::sqrt(query.size(-1))), dropout_p, is_causal, most_scores_at_once(query)};

  const auto has_batch_of_query = [&](const Tensor& x) {
    return x.dim() == query.dim() && std::equal(x.sizes().begin(), x.sizes().end() - 2, query.sizes().begin());
  };
  if (!has_batch_of_query(key) || !has_batch_of_query(value) || is_recorded(attn_mask) || query.numel() == 0)
    return attention.attend(Attention::Part{query, key, value, attn_mask}.widened()).to(query.dtype());

  Shape sizes = query.sizes();
  sizes.back() = key.size(-2);
  const Tensor mask = attn_mask.defined() ? attn_mask.detach().expand(sizes) : Tensor();
  sizes.back() = value.size(-1);
  // In the order of the queries, so that heads that were split off join again without a copy.
  const Shape order = compute::memory_order(array_of(query));
  Tensor result =
      wrap_unchecked(Array(sizes, order.empty() ? contiguous_strides(sizes) : compute::strides_in_order(sizes, order),
                           query.dtype(), query.device()));
  // PyTorch keeps the result too, and a number for each query. Only a fused kernel reads them.
  sizes.back() = 1;
  const TensorOptions wide = query.options().dtype(arithmetic_dtype(query.dtype()));
  Tensor log_sum;
  if (!mask.defined() && dropout_p == 0 && key.numel() > 0 &&
      backend_of(query.device()).fuses_attention(query.dtype())) {
    log_sum = zeros(sizes, wide);
    attention.was_fused = attention.fuse({query, key, value, result, log_sum});
  }
  if (!attention.was_fused) {
    const StateGuard noted([&](ThreadState& state) { compute::note_draws(state, attention.draws); });
    attention.for_each_part({query.detach(), key.detach(), value.detach(), mask, result.detach()},
                            [&](const Attention::Part& part) { part.output.copy_(attention.attend(part)); });
  }
  if (!is_recorded(query, key, value)) return result;
  record("attention", result, {query, key, value},
         {query, key, value, mask, result, log_sum.defined() ? log_sum : zeros(sizes, wide)},
         [attention](const Backward& pass) { return attention.differentiate(pass); });
  return result;
}

}  // namespace tare
