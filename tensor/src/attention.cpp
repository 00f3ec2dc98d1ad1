#include <algorithm>

#include "kernels/internal/backend.hpp"
#include "tensor/internal/compute.hpp"
#include "tensor/internal/launch.hpp"

namespace tare::detail::compute {
namespace {

/// Fused kernels load each row of features 16 bytes at a time.
bool has_aligned_rows(const Array& x) {
  const auto keeps_alignment = [](std::int64_t stride) { return stride > 0 && stride % 8 == 0; };
  return x.dim() == 4 && x.is_aligned() && x.stride(3) == 1 &&
         (!is_half(x.dtype()) || std::all_of(x.strides().begin(), x.strides().end() - 1, keeps_alignment));
}

bool attend(const std::vector<const Array*>& operands, double scale, bool is_causal) {
  FusedAttention job{operands[0]->dtype(), scale, is_causal};
  std::vector<void*> data;
  for (const Array* operand : operands) {
    job.sizes.push_back(operand->sizes());
    job.strides.push_back(operand->strides());
    data.push_back(operand->data());
  }
  return backend_of(operands[0]->device()).attend(job, data);
}

}  // namespace

bool fused_attention(std::span<const Array> operands, double scale, bool is_causal) {
  if (!std::all_of(operands.begin(), operands.end(), has_aligned_rows)) return false;
  const auto& x = operands;
  const std::int64_t products = 2 * x[FusedAttention::kQuery].numel() * x[FusedAttention::kKey].size(2);
  // A launch lists its outputs first, and the job lists them last.
  const auto forward = [=](const Array& result, const Array& log_sum, const auto&... inputs) {
    return attend({&inputs..., &result, &log_sum}, scale, is_causal);
  };
  const auto backward = [=](const Array& query_grad, const Array& key_grad, const Array& value_grad,
                            const auto&... inputs) {
    return attend({&inputs..., &query_grad, &key_grad, &value_grad}, scale, is_causal);
  };
  if (x.size() == 5) return launch({2, products}, forward, x[3], x[4], x[0], x[1], x[2]);
  return launch({3, products}, backward, x[6], x[7], x[8], x[0], x[1], x[2], x[3], x[4], x[5]);
}

}  // namespace tare::detail::compute
