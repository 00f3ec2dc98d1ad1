#include "kernels/src/cpu/cpu_backend.hpp"
#include "kernels/src/cpu/parallel.hpp"
#include "kernels/src/cpu/runs.hpp"

namespace tare::detail {
namespace {

template <class To, class From>
void copy_run(To* to, std::int64_t to_stride, const From* from, std::int64_t from_stride, std::int64_t length) {
  if (to_stride == 1 && from_stride == 1) {
    for (std::int64_t i = 0; i < length; ++i) to[i] = convert<To>(from[i]);
  } else if (to_stride == 1 && from_stride == 0) {
    std::fill_n(to, length, convert<To>(*from));
  } else {
    for (std::int64_t i = 0; i < length; ++i) to[i * to_stride] = convert<To>(from[i * from_stride]);
  }
}

template <class Body>
void with_types(Dtype to, Dtype from, const Body& body) {
  with_type(to, [&](auto to_zero) { with_type(from, [&](auto from_zero) { body(to_zero, from_zero); }); });
}

}  // namespace

void read_elements(void* data, Dtype dtype, const Axes& axes, std::int64_t begin, std::int64_t count, void* to,
                   Dtype to_dtype) {
  const std::int64_t stride = axes.back().stride;
  with_types(to_dtype, dtype, [&]<class To, class From>(To, From) {
    for_each_run(axes, begin, count, [=](std::int64_t done, std::int64_t offset, std::int64_t length) {
      copy_run(static_cast<To*>(to) + done, 1, static_cast<const From*>(data) + offset, stride, length);
    });
  });
}

void write_elements(const Strided& out, std::int64_t begin, std::int64_t count, const void* from, Dtype from_dtype) {
  const std::int64_t stride = out.axes.back().stride;
  void* data = out.data;
  with_types(out.dtype, from_dtype, [&]<class To, class From>(To, From) {
    for_each_run(out.axes, begin, count, [=](std::int64_t done, std::int64_t offset, std::int64_t length) {
      copy_run(static_cast<To*>(data) + offset, stride, static_cast<const From*>(from) + done, 1, length);
    });
  });
}

void CpuBackend::copy(std::int64_t count, const Strided& out, const Strided& in) {
  parallel_for(count, 1, [&](std::int64_t begin, std::int64_t end) {
    if (out.is_contiguous()) {
      return read_elements(in.data, in.dtype, in.axes, begin, end - begin, advance(out.data, out.dtype, begin),
                           out.dtype);
    }
    BlockBuffer buffer;
    for_each_block(begin, end, [&](std::int64_t first, std::int64_t length) {
      write_elements(out, first, length, view_block(in, first, length, in.dtype, buffer), in.dtype);
    });
  });
}

}  // namespace tare::detail
