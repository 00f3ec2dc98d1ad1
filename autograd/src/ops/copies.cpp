#include <algorithm>

#include "autograd/internal/aliasing.hpp"
#include "base/internal/fail.hpp"
#include "tensor/internal/copy.hpp"
#include "tensor/internal/layout.hpp"

namespace tare {

using namespace detail;

namespace {

/// The engine takes the gradient back to the source's dtype and device.
Tensor recorded_copy(const char* name, const Tensor& x, Array data) {
  Tensor copy = x.is_meta() ? wrap_unchecked(std::move(data)) : wrap(std::move(data));
  if (is_recorded(x)) record(name, copy, {x}, {}, [](const Backward& pass) -> Gradients { return pass.grad(); });
  return copy;
}

}  // namespace

Tensor Tensor::to(const TensorOptions& options, bool non_blocking, bool copy, CallSite site) const {
  const OpScope scope("to", site);
  if (options.requires_grad()) fail("the options cannot set requires_grad; call requires_grad_() on the result");
  const Dtype new_dtype = options.dtype_or(dtype());
  const Device new_device = options.device_or(device());
  if (!copy && new_dtype == dtype() && new_device == device()) return *this;
  return recorded_copy("to", *this, compute::convert(array_of(*this), new_dtype, new_device, non_blocking));
}

Tensor Tensor::clone(CallSite site) const {
  const OpScope scope("clone", site);
  return recorded_copy("clone", *this, compute::clone(array_of(*this)));
}

Tensor Tensor::to(MemoryFormat format, CallSite site) const {
  const OpScope scope("to", site);
  if (format == MemoryFormat::Preserve || format == suggest_memory_format()) return *this;
  Array out(sizes(), compute::format_strides(sizes(), format == MemoryFormat::ChannelsLast), dtype(), device());
  compute::copy_into(out, array_of(*this));
  return recorded_copy("to", *this, std::move(out));
}

Tensor Tensor::contiguous(MemoryFormat format, CallSite site) const {
  const OpScope scope("contiguous", site);
  if (is_contiguous(format)) return *this;
  return recorded_copy("contiguous", *this, compute::contiguous(array_of(*this), format == MemoryFormat::ChannelsLast));
}

Tensor Tensor::pin_memory(CallSite site) const {
  const OpScope scope("pin_memory", site);
  if (!is_cpu()) fail("the tensor is on {}, but only host memory can be pinned; call cpu() first", device());
  return is_pinned() ? *this : recorded_copy("pin_memory", *this, compute::pin(array_of(*this)));
}

Tensor& Tensor::copy_(const Tensor& source, bool non_blocking, CallSite site) const {
  const OpScope scope("copy_", site);
  overwrite("copy", *this, source, [&] { compute::copy_into(array_of(*this), array_of(source), non_blocking); });
  return unconst(*this);
}

Tensor& Tensor::fill_(const Operand& value, CallSite site) const {
  const OpScope scope("fill_", site);
  if (const Tensor* source = value.tensor()) {
    if (source->dim() != 0) fail("the value has the shape {}, but must be 0-d; use copy_", source->sizes());
    return copy_(*source);
  }
  overwrite("fill", *this, {}, [&] { compute::fill(array_of(*this), value.number()); });
  return unconst(*this);
}

Tensor& Tensor::operator=(const Operand& value) && {
  return value.tensor() != nullptr ? copy_(*value.tensor(), false, value.site()) : fill_(value, value.site());
}

Tensor cat(const Tensors& tensors, std::int64_t dim, CallSite site) {
  const OpScope scope("cat", site);
  if (tensors.empty()) fail("the list of tensors is empty; give at least one");
  std::vector<const Array*> parts;
  for (const Tensor& tensor : tensors) parts.push_back(&array_of(tensor));
  Tensor result = wrap(compute::concatenate(parts, dim));
  if (!grad_enabled() || std::none_of(tensors.begin(), tensors.end(), needs_grad)) return result;

  BorrowedTensors inputs;
  Shape lengths;
  for (const Tensor& tensor : tensors) {
    inputs.push_back(tensor);
    lengths.push_back(tensor.dim() == result.dim() ? tensor.size(dim) : 0);
  }
  record("cat", result, inputs, {}, [dim, lengths](const Backward& pass) {
    Gradients gradients;
    for (std::int64_t i = 0, start = 0; i < std::ssize(lengths); start += lengths[i++]) {
      // The reshape is for an empty part with other dims than the rest.
      const Tensor part = pass.needs(i) ? pass.grad().narrow(dim, start, lengths[i]) : Tensor();
      gradients.push_back(part.defined() && lengths[i] == 0 ? part.reshape(pass.input_sizes(i)) : part);
    }
    return gradients;
  });
  return result;
}

Tensor stack(const Tensors& tensors, std::int64_t dim, CallSite site) {
  const OpScope scope("stack", site);
  Tensors layers;
  for (const Tensor& tensor : tensors) {
    if (tensor.sizes() != tensors[0].sizes()) {
      fail("the shapes {} and {} differ; stack needs equal ones, and cat joins others", tensors[0].sizes(),
           tensor.sizes());
    }
    layers.push_back(tensor.unsqueeze(dim));
  }
  return cat(layers, dim);
}

}  // namespace tare
