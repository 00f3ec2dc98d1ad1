// A SIMD register of floats or doubles, which the functors treat as one number. The compiler gives it arithmetic and
// ?:, and Eigen its maths.
#pragma once

#include <cstring>
#include <limits>
#include <numbers>

#include <Eigen/Core>
#include <unsupported/Eigen/SpecialFunctions>

#include "kernels/src/math.hpp"

namespace tare::detail {

inline constexpr int kPacketBytes = EIGEN_MAX_STATIC_ALIGN_BYTES > 16 ? EIGEN_MAX_STATIC_ALIGN_BYTES : 16;

template <class T>
struct PacketOf {
  using Type [[gnu::vector_size(kPacketBytes)]] = T;
};
template <class T>
using Packet = typename PacketOf<T>::Type;
template <class T>
inline constexpr int kLanes = kPacketBytes / sizeof(T);

template <class T>
Packet<T> load_packet(const T* from) {
  Packet<T> packet;
  std::memcpy(&packet, from, sizeof packet);
  return packet;
}

template <class T>
void store_packet(T* to, Packet<T> packet) {
  std::memcpy(to, &packet, sizeof packet);
}

/// The first `count` lanes, and `padding` in the rest.
template <class T>
Packet<T> load_lanes(const T* from, std::int64_t count, T padding = 1) {
  Packet<T> packet = Packet<T>{} + padding;
  for (int lane = 0; lane < kLanes<T>; ++lane) {
    if (lane < count) packet[lane] = from[lane];
  }
  return packet;
}

template <class T>
void store_lanes(T* to, std::int64_t count, Packet<T> packet) {
  for (int lane = 0; lane < kLanes<T>; ++lane) {
    if (lane < count) to[lane] = packet[lane];
  }
}

/// out[i] = op(in[i]...). The tail goes through a packet too, so a result does not depend on its position.
template <class T, class Op, class... Inputs>
[[gnu::flatten]] void map_packets(std::int64_t count, const Op& op, T* out, const Inputs*... in) {
  std::int64_t i = 0;
  for (; i + kLanes<T> <= count; i += kLanes<T>) store_packet(out + i, op(load_packet(in + i)...));
  if (i < count) store_lanes(out + i, count - i, op(load_lanes(in + i, count - i)...));
}

/// Lane by lane with the standard library, which the compiler vectorises where there is an instruction.
template <class T>
struct LaneMath {
  using P = Packet<T>;

  template <T (*Function)(T)>
  static P each(P x) {
    for (int lane = 0; lane < kLanes<T>; ++lane) x[lane] = Function(x[lane]);
    return x;
  }

  static P constant(double value) { return static_cast<T>(value) - P{}; }
  static P abs(P x) { return each<Math<T>::abs>(x); }
  static P floor(P x) { return each<Math<T>::floor>(x); }
  static P ceil(P x) { return each<Math<T>::ceil>(x); }
  static P round(P x) { return each<Math<T>::round>(x); }
  static P sqrt(P x) { return each<Math<T>::sqrt>(x); }
  static P exp(P x) { return each<Math<T>::exp>(x); }
  static P expm1(P x) { return each<Math<T>::expm1>(x); }
  static P log(P x) { return each<Math<T>::log>(x); }
  static P log1p(P x) { return each<Math<T>::log1p>(x); }
  static P sin(P x) { return each<Math<T>::sin>(x); }
  static P cos(P x) { return each<Math<T>::cos>(x); }
  static P tan(P x) { return each<Math<T>::tan>(x); }
  static P tanh(P x) { return each<Math<T>::tanh>(x); }
  static P erf(P x) { return each<Math<T>::erf>(x); }
  static P pow(P x, P y) {
    for (int lane = 0; lane < kLanes<T>; ++lane) x[lane] = std::pow(x[lane], y[lane]);
    return x;
  }
};

template <>
struct Math<Packet<double>> : LaneMath<double> {};

/// Eigen's approximations, mended where they clamp their argument.
template <>
struct Math<Packet<float>> : LaneMath<float> {
  using Lanes = Eigen::Array<float, kLanes<float>, 1>;

  template <class Function>
  static P eigen(P x, Function function) {
    Lanes lanes;
    store_packet(lanes.data(), x);
    const Lanes result = function(lanes);
    return load_packet(result.data());
  }

  static P exp(P x) {
    // Eigen stops near 1e-38. Masked softmax needs exp(-inf) to be 0, and without slow denormals on the way.
    const auto tiny = x < -80;
    const auto vanishes = x < -104;
    const P result = eigen(vanishes ? P{} : (tiny ? x + 64 : x), [](const Lanes& a) { return a.exp(); });
    return result * (vanishes ? P{} : (tiny ? constant(1.6038108905486379e-28) : constant(1)));  // exp(-64)
  }

  static P log(P x) {
    const auto denormal = x < std::numeric_limits<float>::min();
    const P result = eigen(denormal ? x * 0x1p32F : x, [](const Lanes& a) { return a.log(); });
    return denormal ? result - constant(32 * std::numbers::ln2) : result;
  }

  static P erf(P x) {
    const P result = eigen(x, [](const Lanes& a) { return a.erf(); });
    return x > 3.92F ? constant(1) : (x < -3.92F ? constant(-1) : (x == x ? result : x));
  }

  // clang-format off
  static P log1p(P x) { return eigen(x, [](const Lanes& a) { return a.log1p(); }); }
  static P sin(P x) { return eigen(x, [](const Lanes& a) { return a.sin(); }); }
  static P cos(P x) { return eigen(x, [](const Lanes& a) { return a.cos(); }); }
  static P tanh(P x) { return eigen(x, [](const Lanes& a) { return a.tanh(); }); }
  // clang-format on
};

}  // namespace tare::detail
