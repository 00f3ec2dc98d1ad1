#include "kernels/internal/backend.hpp"
#include "memory/internal/allocator.hpp"

namespace tare::detail {
namespace {

/// A copy of a dense [batch, rows, columns] buffer, as [batch, columns, rows].
class Twin {
 public:
  Twin(Allocator& workspace, int stream, Dtype dtype, void* original, std::int64_t batch, std::int64_t rows,
       std::int64_t columns)
      : count_(batch * rows * columns),
        memory_(workspace, count_ * element_size(dtype), stream),
        original_{original, dtype, false, {{batch, rows * columns}, {columns, 1}, {rows, columns}}},
        twin_{memory_.data(), dtype, false, {{count_, 1}}} {}

  void* data() const { return twin_.data; }
  void load(Backend& backend) const {
    if (count_ > 0) backend.copy(count_, twin_, original_);
  }
  void store(Backend& backend) const { backend.copy(count_, original_, twin_); }

 private:
  std::int64_t count_;
  Workspace memory_;
  Strided original_;
  Strided twin_;
};

}  // namespace

void convolve_in_other_format(Backend& backend, Allocator& workspace, int stream, const Convolve& job,
                              const std::function<void(const Convolve&)>& convolve) {
  const Convolution& conv = job.conv;
  const auto twin_of = [&](void* original, std::int64_t batch, std::int64_t channels, std::int64_t Window::*side) {
    const std::int64_t pixels = conv.rows.*side * conv.columns.*side;
    return conv.channels_last ? Twin(workspace, stream, conv.dtype, original, batch, pixels, channels)
                              : Twin(workspace, stream, conv.dtype, original, batch, channels, pixels);
  };
  const Twin image = twin_of(job.image, conv.batch, conv.in_channels, &Window::input);
  const Twin weight = twin_of(job.weight, conv.out_channels, conv.in_channels / conv.groups, &Window::kernel);
  const Twin features = twin_of(job.features, conv.batch, conv.out_channels, &Window::output);
  const Twin* result = job.result == Convolve::kImage ? &image : job.result == Convolve::kWeight ? &weight : &features;
  for (const Twin* buffer : {&image, &weight, &features}) {
    if (buffer != result) buffer->load(backend);
  }
  Convolve other{conv, job.result, image.data(), weight.data(), features.data(), job.bias};
  other.conv.channels_last = !conv.channels_last;
  convolve(other);
  result->store(backend);
}

}  // namespace tare::detail
