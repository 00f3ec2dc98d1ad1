// This folder has tare's own GPU kernels, with no CUDA in them. Each is a body that one thread, or one team of
// threads, runs for an index, and a function that plans the launches. Both are written against a Launcher:
//
//   each(count, body)     body(i), for each i below count, in any order and at once
//   teams(count, body)    body(team, i) on every lane of a team, which has lane(), kSize and merge<Reducer>(total)
//   workspace(bytes)      device memory, until the work queued in its scope is done
//   sort(...)             a stable sort of pairs
//   fault()               where to report a bad index
//
// cuda/launcher.cuh runs them on a GPU, and the tests run the very same code on the host.
#pragma once

#include <string>

#include "base/internal/throw_error.hpp"
#include "kernels/internal/backend.hpp"

#ifdef __CUDA_ARCH__
#define TARE_KEEP_LOOP _Pragma("unroll 1")
#else
#define TARE_KEEP_LOOP
#endif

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
    std::int64_t length = 1;
    for (int d = 0; d < count; ++d) length *= (axes[d] = given[d]).size;
    fits_32_bits = length <= UINT32_MAX;
  }

  /// A GPU divides 32-bit numbers several times faster than 64-bit ones.
  TARE_HD std::int64_t offset(std::int64_t position) const {
    if (count == 1) return position * axes[0].stride;
    return fits_32_bits ? offset_of(static_cast<std::uint32_t>(position)) : offset_of(position);
  }

  template <class Index>
  TARE_HD std::int64_t offset_of(Index position) const {
    std::int64_t sum = 0;
    TARE_KEEP_LOOP
    for (int d = count - 1; d > 0; --d) {
      const auto size = static_cast<Index>(axes[d].size);
      sum += position % size * axes[d].stride;
      position /= size;
    }
    return sum + position * axes[0].stride;
  }

  bool fits_32_bits = true;
  int count = 1;
  Axis axes[kMost]{};
};

inline constexpr int kPack = 8;

/// Neighbouring elements. Their alignment lets a thread move 16 bytes with one instruction.
template <class T>
struct alignas(sizeof(T) == 1 ? kPack : 16) Pack {
  T at[kPack];
};

template <class T>
inline constexpr bool kMovesInPacks = std::is_same_v<Arithmetic<T>, float> || std::is_same_v<T, bool>;

/// An operand, read and written as T whatever its dtype.
template <class T>
struct Access {
  Access() = default;
  Access(const Strided& operand) : data(operand.on_host ? nullptr : operand.data), dtype(operand.dtype) {
    if (operand.on_host) with_type(dtype, [&](auto zero) { number = convert<T>(*as<decltype(zero)>(operand.data)); });
    if (data != nullptr) loops = operand.axes;
  }

  TARE_HD T at_offset(std::int64_t offset) const {
    T value{};
    with_type(dtype, [&](auto zero) { value = convert<T>(as<BoolAsByte<decltype(zero)>>(data)[offset]); });
    return value;
  }

  TARE_HD T read(std::int64_t i) const { return data == nullptr ? number : at_offset(loops.offset(i)); }

  TARE_HD void write(std::int64_t i, T value) const {
    const std::int64_t offset = loops.offset(i);
    with_type(dtype, [&](auto zero) { as<decltype(zero)>(data)[offset] = convert<decltype(zero)>(value); });
  }

  /// Whether each pack of it is one element repeated, or lies side by side at an aligned address.
  bool has_packs() const {
    const Axis& inner = loops.axes[loops.count - 1];
    if (loops.count > 1 && inner.size % kPack != 0) return false;
    if (is_repeated()) return true;
    bool fits = inner.stride == 1 && reinterpret_cast<std::uintptr_t>(data) % 16 == 0;
    for (int d = 0; d + 1 < loops.count; ++d) fits = fits && loops.axes[d].stride % kPack == 0;
    with_type(dtype, [&](auto zero) { fits = fits && kMovesInPacks<decltype(zero)>; });
    return fits;
  }

  TARE_HD bool is_repeated() const { return loops.axes[loops.count - 1].stride == 0; }

  TARE_HD Pack<T> read_pack(std::int64_t first) const {
    const std::int64_t offset = loops.offset(first);
    Pack<T> values{};
    if (is_repeated()) {
      const T value = data == nullptr ? number : at_offset(offset);
      for (T& one : values.at) one = value;
      return values;
    }
    with_type(dtype, [&](auto zero) {
      using Stored = BoolAsByte<decltype(zero)>;
      if constexpr (kMovesInPacks<decltype(zero)>) {
        const Pack<Stored> stored = *as<Pack<Stored>>(as<Stored>(data) + offset);
        for (int k = 0; k < kPack; ++k) values.at[k] = convert<T>(stored.at[k]);
      }
    });
    return values;
  }

  TARE_HD void write_pack(std::int64_t first, const Pack<T>& values) const {
    const std::int64_t offset = loops.offset(first);
    with_type(dtype, [&](auto zero) {
      using Stored = decltype(zero);
      if constexpr (kMovesInPacks<Stored>) {
        Pack<Stored> stored;
        for (int k = 0; k < kPack; ++k) stored.at[k] = convert<Stored>(values.at[k]);
        *as<Pack<Stored>>(as<Stored>(data) + offset) = stored;
      }
    });
  }

  void* data = nullptr;  ///< Null for a number from the host, which travels by value.
  Dtype dtype = kFloat32;
  T number{};
  Loops loops;
};

}  // namespace tare::detail::gpu
