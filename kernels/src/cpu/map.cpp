#include <array>
#include <utility>

#include "kernels/src/cpu/cpu_backend.hpp"
#include "kernels/src/cpu/packet.hpp"
#include "kernels/src/cpu/parallel.hpp"
#include "kernels/src/cpu/runs.hpp"

namespace tare::detail {
namespace {

using Loop = void (*)(std::int64_t count, void* out, const void* const* in);

template <class F, class T, std::size_t... I>
void loop(std::int64_t count, void* out, const void* const* in) {
  if constexpr (std::is_floating_point_v<T> && !kFunctor<F>.predicate) {
    const auto call = [](auto... packets) { return F::call(packets...); };
    map_packets(count, call, static_cast<T*>(out), static_cast<const T*>(in[I])...);
  } else {
    auto* results = static_cast<std::conditional_t<kFunctor<F>.predicate, bool, T>*>(out);
    const std::array operands = {static_cast<const T*>(in[I])...};
#pragma omp simd
    for (std::int64_t i = 0; i < count; ++i) results[i] = F::call(operands[I][i]...);
  }
}

template <class F, class T>
constexpr Loop loop_of() {
  if constexpr (kComputesIn<F, T>) {
    return []<std::size_t... I>(std::index_sequence<I...>) { return &loop<F, T, I...>; }
    (std::make_index_sequence<kFunctor<F>.arity>());
  } else {
    return nullptr;
  }
}

template <class... F>
constexpr auto loop_table(TypeList<F...> /*functors*/) {
  return std::array{std::array<Loop, 5>{nullptr, loop_of<F, std::uint8_t>(), loop_of<F, std::int64_t>(),
                                        loop_of<F, float>(), loop_of<F, double>()}...};
}

/// By functor, then by dtype.
constexpr auto kLoops = loop_table(fn::All{});

}  // namespace

void CpuBackend::map(const Map& map) {
  const Dtype dtype = map.dtype == kBool ? kUInt8 : map.dtype;
  const Dtype result_dtype = map.functor.predicate ? kBool : dtype;
  const Loop loop = kLoops[map.functor.id][static_cast<std::size_t>(dtype)];
  const bool writes_directly = map.out.is_contiguous() && map.out.dtype == result_dtype;
  const std::int64_t cost = map.functor.domain == Domain::Floating ? 4 : 1;

  parallel_for(map.count, cost, [&](std::int64_t begin, std::int64_t end) {
    std::array<BlockBuffer, kMaxArity + 1> buffers;
    std::array<const void*, kMaxArity> in{};
    for_each_block(begin, end, [&](std::int64_t first, std::int64_t count) {
      for (int i = 0; i < map.functor.arity; ++i) {
        if (first == begin || !map.in[i].is_constant()) in[i] = view_block(map.in[i], first, count, dtype, buffers[i]);
      }
      if (writes_directly) return loop(count, advance(map.out.data, result_dtype, first), in.data());
      loop(count, buffers.back().bytes, in.data());
      write_elements(map.out, first, count, buffers.back().bytes, result_dtype);
    });
  });
}

}  // namespace tare::detail
