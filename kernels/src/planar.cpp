#include "kernels/src/planar.hpp"

#include "memory/src/allocator.hpp"

namespace tare::detail {
namespace {

/// A planar twin of a channels-last buffer.
class Planar {
 public:
  Planar(Allocator& workspace, int stream, Dtype dtype, void* original, std::int64_t batch, std::int64_t channels,
         std::int64_t pixels)
      : count_(batch * channels * pixels),
        memory_(workspace, count_ * element_size(dtype), stream),
        original_{original, dtype, false, {{batch, channels * pixels}, {channels, 1}, {pixels, channels}}},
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

void convolve_through_planar(Backend& backend, Allocator& workspace, int stream, const Convolve& job,
                             bool keeps_weight) {
  const Convolution& conv = job.conv;
  const Planar image(workspace, stream, conv.dtype, job.image, conv.batch, conv.in_channels,
                     conv.rows.input * conv.columns.input);
  const Planar weight(workspace, stream, conv.dtype, job.weight, keeps_weight ? 0 : conv.out_channels,
                      conv.in_channels / conv.groups, conv.rows.kernel * conv.columns.kernel);
  const Planar features(workspace, stream, conv.dtype, job.features, conv.batch, conv.out_channels,
                        conv.rows.output * conv.columns.output);
  const Planar* result = job.result == Convolve::kImage    ? &image
                         : job.result == Convolve::kWeight ? &weight
                                                           : &features;
  for (const Planar* buffer : {&image, &weight, &features}) {
    if (buffer != result) buffer->load(backend);
  }
  Convolve planar{conv, job.result, image.data(), keeps_weight ? job.weight : weight.data(), features.data(), job.bias};
  planar.conv.channels_last = false;
  planar.conv.filters_last = keeps_weight;
  backend.convolve(planar);
  result->store(backend);
}

}  // namespace tare::detail
