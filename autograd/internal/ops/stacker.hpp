#pragma once

#include "autograd/internal/graph.hpp"
#include "tensor/internal/copy.hpp"
#include "tensor/internal/views.hpp"

namespace tare::detail {

/// stack(), one part at a time, so that the parts need not all be alive at the end.
class Stacker {
 public:
  Stacker(const Shape& sizes, const Tensor& like, std::int64_t dim)
      : result_(wrap_unchecked(Array(sizes, like.dtype(), like.device()))), dim_(dim), edges_(sizes[dim]) {}

  void set(std::int64_t index, const Tensor& part) {
    compute::copy_into(compute::select(array_of(result_), dim_, index), array_of(part));
    if (is_recorded(part)) edges_[index] = edge_of(part);
  }

  Tensor finish() {
    if (std::none_of(edges_.begin(), edges_.end(), std::mem_fn(&Edge::defined))) return result_;
    const Ref<Node> node = make_node("stack", {}, [dim = dim_](const Backward& pass) {
      Gradients gradients;
      for (const Tensor& part : pass.grad().unbind(dim)) gradients.push_back(part);
      return gradients;
    });
    node->attach(result_);
    const CensusLock lock;
    for (Edge& edge : edges_) node->inputs.push_back(std::move(edge));
    return result_;
  }

 private:
  Tensor result_;
  std::int64_t dim_;
  std::vector<Edge> edges_;
};

}  // namespace tare::detail
