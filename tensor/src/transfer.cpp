#include <cstring>

#include "memory/internal/caching_allocator.hpp"
#include "memory/internal/devices.hpp"
#include "memory/internal/gpu.hpp"
#include "tensor/internal/copy.hpp"

namespace tare::detail::compute {
namespace {

/// Up to this size, an upload goes through pinned memory and so need not wait for the GPU.
constexpr std::size_t kLargestStaged = 16_MiB;

void queue(const Array& out, const Array& in, const Stream& stream) {
  gpu_of(stream.device()).transfer(out.data(), in.data(), out.nbytes(), stream.id());
}

/// Keeps pinned memory from being reused before the stream is done with it. False if the caller must wait instead.
bool lend(const Array& host, const Stream& stream) {
  const std::optional<int> number = host.storage().is_pinned() ? PinnedStreams::number_of(stream) : std::nullopt;
  if (number) pinned_allocator().record_stream(host.storage().allocation(), *number);
  return number.has_value();
}

void upload(const Array& out, const Array& in, bool non_blocking) {
  const Stream stream = current_stream(out.device());
  // Pinned memory is never read here, since a queued download may not have filled it yet.
  const bool staged = !in.storage().is_pinned() && in.nbytes() <= kLargestStaged;
  const Array source = staged ? Array::pinned(in.sizes(), in.strides(), in.dtype()) : in;
  if (staged) std::memcpy(source.data(), in.data(), in.nbytes());
  queue(out, source, stream);
  if (!(non_blocking || staged) || !lend(source, stream)) stream.synchronize();
}

void download(const Array& out, const Array& in, bool non_blocking) {
  const Stream stream = current_stream(in.device());
  queue(out, in, stream);
  if (!non_blocking || !lend(out, stream)) stream.synchronize();
}

}  // namespace

void transfer(const Array& out, const Array& in, bool non_blocking) {
  if (!is_real_gpu(in.device())) return upload(out, in, non_blocking);
  if (!is_real_gpu(out.device())) return download(out, in, non_blocking);
  // The target's block may still be in use by earlier work on its own stream.
  const Stream source = current_stream(in.device());
  const Stream target = current_stream(out.device());
  source.wait_stream(target);
  gpu_of(in.device()).send(out.device(), out.data(), in.data(), out.nbytes(), source.id());
  target.wait_stream(source);
}

}  // namespace tare::detail::compute
