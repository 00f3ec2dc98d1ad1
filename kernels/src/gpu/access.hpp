// This folder has tare's own GPU kernels, with no CUDA in them. Each is a body that one thread, or one team of
// threads, runs for an index, and a function that plans the launches. Both are written against a Launcher:
//
//   each(count, body)     body(i), for each i below count, in any order and at once
//   teams(count, body)    body(team, i) on every lane of a team, which has lane(), kSize and merge<Reducer>(total)
//   workspace(bytes)      device memory, until the work queued in its scope is done
//   sort(...)             a stable sort of pairs
//   fault()               where to report a bad index
//
// cuda/launcher.cuh runs them on a GPU, and the tests run the very same code on the host. Indices are 64-bit.
#pragma once

#include <string>

#include "base/internal/throw_error.hpp"
#include "kernels/internal/backend.hpp"

namespace tare::detail::gpu {

/// Axes of a fixed capacity, which can be a kernel's argument.
struct Loops {
  static constexpr int kMost = 12;

  Loops() = default;
  Loops(const Axes& given) : count(static_cast<int>(given.size())) {
    if (count > kMost) {
      throw_error("on a GPU at most 12 dims of a tensor can be strided apart, not " + std::to_string(count) +
                  "; permute or broadcast fewer at a time");
    }
    for (int d = 0; d < count; ++d) axes[d] = given[d];
  }

  TARE_HD std::int64_t offset(std::int64_t position) const {
    std::int64_t sum = 0;
    for (int d = count - 1; d > 0; --d) {
      const std::int64_t outer = position / axes[d].size;
      sum += (position - outer * axes[d].size) * axes[d].stride;
      position = outer;
    }
    return sum + position * axes[0].stride;
  }

  int count = 1;
  Axis axes[kMost]{};
};

/// An operand, read and written as T whatever its dtype.
template <class T>
struct Access {
  Access() = default;
  Access(const Strided& operand) : data(operand.on_host ? nullptr : operand.data), dtype(operand.dtype) {
    if (operand.on_host) with_type(dtype, [&](auto zero) { number = convert<T>(*as<decltype(zero)>(operand.data)); });
    if (data != nullptr) loops = operand.axes;
  }

  TARE_HD T at_offset(std::int64_t offset) const {
    switch (dtype) {
      case Dtype::Float32: return convert<T>(as<float>(data)[offset]);
      case Dtype::Float64: return convert<T>(as<double>(data)[offset]);
      case Dtype::Int64: return convert<T>(as<std::int64_t>(data)[offset]);
      case Dtype::Float16: return convert<T>(as<Half>(data)[offset]);
      case Dtype::BFloat16: return convert<T>(as<BFloat16>(data)[offset]);
      case Dtype::Int32: return convert<T>(as<std::int32_t>(data)[offset]);
      case Dtype::UInt8:
      case Dtype::Bool: return convert<T>(as<std::uint8_t>(data)[offset]);
    }
    return T{};
  }

  TARE_HD T read(std::int64_t i) const { return data == nullptr ? number : at_offset(loops.offset(i)); }

  TARE_HD void write(std::int64_t i, T value) const {
    const std::int64_t offset = loops.offset(i);
    switch (dtype) {
      case Dtype::Float32: as<float>(data)[offset] = convert<float>(value); break;
      case Dtype::Float64: as<double>(data)[offset] = convert<double>(value); break;
      case Dtype::Int64: as<std::int64_t>(data)[offset] = convert<std::int64_t>(value); break;
      case Dtype::Float16: as<Half>(data)[offset] = convert<Half>(value); break;
      case Dtype::BFloat16: as<BFloat16>(data)[offset] = convert<BFloat16>(value); break;
      case Dtype::Int32: as<std::int32_t>(data)[offset] = convert<std::int32_t>(value); break;
      case Dtype::UInt8: as<std::uint8_t>(data)[offset] = convert<std::uint8_t>(value); break;
      case Dtype::Bool: as<bool>(data)[offset] = value != T{};
    }
  }

  void* data = nullptr;  ///< Null for a number from the host, which travels by value.
  Dtype dtype = kFloat32;
  T number{};
  Loops loops;
};

}  // namespace tare::detail::gpu
