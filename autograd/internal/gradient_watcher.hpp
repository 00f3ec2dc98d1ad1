// The seam through which data parallel training hears of the gradients that backward() adds to leaves.
#pragma once

#include <atomic>
#include <memory>
#include <vector>

namespace tare::detail {

struct TensorImpl;

/// It lives for one backward(). If that throws, finish() is not called.
struct GradientWatcher {
  virtual ~GradientWatcher() = default;
  virtual void on_accumulated(TensorImpl& leaf) = 0;
  virtual void finish() = 0;
};

/// If it is set, it is given the leaves that a backward() is about to reach. It may return null.
inline constinit std::atomic<std::unique_ptr<GradientWatcher> (*)(const std::vector<TensorImpl*>&)> watch_gradients{};

}  // namespace tare::detail
