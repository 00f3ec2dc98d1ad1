// A SIMD register of floats or doubles, which the functors treat as one number. The compiler gives it arithmetic and
// ?:.
#pragma once

#include <cstdint>
#include <cstring>

#ifdef __AVX2__
#include <immintrin.h>
#endif

namespace tare::detail {

#if defined(__AVX512F__)
inline constexpr int kPacketBytes = 64;
#elif defined(__AVX__)
inline constexpr int kPacketBytes = 32;
#else
inline constexpr int kPacketBytes = 16;
#endif

#if defined(__AVX512F__) || defined(__aarch64__)
inline constexpr int kRegisters = 32;
#else
inline constexpr int kRegisters = 16;
#endif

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

/// Each gives b where either is NaN, as one instruction does, which GCC 12 does not find.
template <class P>
P larger_lanes(P a, P b) {
#ifdef __AVX2__
  if constexpr (sizeof a == 32 && sizeof a[0] == 4) return _mm256_max_ps(a, b);
  if constexpr (sizeof a == 32 && sizeof a[0] == 8) return _mm256_max_pd(a, b);
#endif
  return a > b ? a : b;
}

template <class P>
P smaller_lanes(P a, P b) {
#ifdef __AVX2__
  if constexpr (sizeof a == 32 && sizeof a[0] == 4) return _mm256_min_ps(a, b);
  if constexpr (sizeof a == 32 && sizeof a[0] == 8) return _mm256_min_pd(a, b);
#endif
  return a < b ? a : b;
}

/// 0, 1, 2 and so on.
template <class T>
Packet<T> lane_numbers() {
  Packet<T> numbers{};
  for (int lane = 0; lane < kLanes<T>; ++lane) numbers[lane] = static_cast<T>(lane);
  return numbers;
}

/// The first `count` lanes, and 1 in the rest.
template <class T>
Packet<T> load_lanes(const T* from, std::int64_t count) {
  Packet<T> packet = Packet<T>{} + 1;
#if defined(__AVX2__) && !defined(__AVX512F__)
  const auto wanted = lane_numbers<T>() < static_cast<T>(count);
  packet = wanted ? Packet<T>(_mm256_maskload_ps(reinterpret_cast<const float*>(from), __m256i(wanted))) : packet;
#else
  for (int lane = 0; lane < kLanes<T>; ++lane) {
    if (lane < count) packet[lane] = from[lane];
  }
#endif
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

/// For rows too short to pay for a call of memcpy. The last packet overlaps the one before.
template <class T, class Op>
void map_row(std::int64_t count, const Op& op, T* out, const T* in) {
  if (count < kLanes<T>) {
    for (int i = 0; i < kLanes<T>; ++i) {
      if (i < count) out[i] = op(in[i]);
    }
    return;
  }
  for (std::int64_t i = 0; i + kLanes<T> < count; i += kLanes<T>) store_packet(out + i, op(load_packet(in + i)));
  store_packet(out + count - kLanes<T>, op(load_packet(in + count - kLanes<T>)));
}

}  // namespace tare::detail
