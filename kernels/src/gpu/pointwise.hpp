#pragma once

#include <array>
#include <utility>

#include "kernels/src/gpu/access.hpp"

namespace tare::detail::gpu {

/// An element for each thread, from `first` on.
template <class F, class T, std::size_t... I>
struct MapBody {
  Access<T> out;
  Access<T> in[sizeof...(I)];
  std::int64_t first = 0;

  TARE_HD void operator()(std::int64_t i) const {
    out.write(first + i, static_cast<T>(F::call(in[I].read(first + i)...)));
  }
};

/// A pack for each thread, which so works out offsets and dtypes once for eight elements.
template <class F, std::size_t... I>
struct PackedMapBody {
  MapBody<F, float, I...> operands;

  TARE_HD void operator()(std::int64_t pack) const {
    const Pack<float> in[] = {operands.in[I].read_pack(pack * kPack)...};
    Pack<float> out;
    for (int k = 0; k < kPack; ++k) out.at[k] = static_cast<float>(F::call(in[I].at[k]...));
    operands.out.write_pack(pack * kPack, out);
  }
};

template <class Launcher, class F, class T, std::size_t... I>
void launch_map(Launcher& launcher, std::int64_t count, MapBody<F, T, I...> body) {
  if constexpr (std::is_same_v<T, float>) {
    // What is left over after the packs takes a second launch, which only a large job repays.
    const bool is_worth_it = count >= (count % kPack == 0 ? 256 : 65536);
    if (is_worth_it && body.out.has_packs() && !body.out.is_repeated() && (body.in[I].has_packs() && ...)) {
      launcher.each(count / kPack, PackedMapBody<F, I...>{body});
      body.first = count / kPack * kPack;
    }
  }
  if (body.first < count) launcher.each(count - body.first, body);
}

template <class F, class T, class Launcher, std::size_t... I>
void map_with(Launcher& launcher, const Map& job, std::index_sequence<I...> /*operands*/) {
  if constexpr (kComputesIn<F, T>) launch_map(launcher, job.count, MapBody<F, T, I...>{job.out, {job.in[I]...}});
}

template <class F, class Launcher>
void map_functor(Launcher& launcher, const Map& job) {
  constexpr auto kOperands = std::make_index_sequence<kFunctor<F>.arity>();
  with_type(job.dtype,
            [&](auto zero) { map_with<F, BoolAsByte<Arithmetic<decltype(zero)>>>(launcher, job, kOperands); });
}

template <class Launcher, class... F>
void map_among(Launcher& launcher, const Map& job, TypeList<F...> /*functors*/) {
  static constexpr std::array kTable = {&map_functor<F, Launcher>...};
  kTable[job.functor.id](launcher, job);
}

template <class Launcher>
void map(Launcher launcher, const Map& job) {
  map_among(launcher, job, fn::All{});
}

struct Identity {
  template <class T>
  TARE_HD static T call(T x) {
    return x;
  }
};

template <class Launcher>
void copy(Launcher launcher, std::int64_t count, const Strided& out, const Strided& in) {
  with_type(out.dtype, [&](auto zero) {
    launch_map(launcher, count, MapBody<Identity, Arithmetic<decltype(zero)>, 0>{out, {in}});
  });
}

template <class T>
struct GenerateBody {
  Sequence sequence;
  Access<Arithmetic<T>> out;

  TARE_HD void operator()(std::int64_t i) const { out.write(i, sequence.at<T>(i)); }
};

template <class Launcher>
void generate(Launcher launcher, const Sequence& sequence, const Strided& out) {
  with_type(out.dtype, [&](auto zero) { launcher.each(sequence.count, GenerateBody<decltype(zero)>{sequence, out}); });
}

/// cuBLAS has no product of int64.
struct IntegerMatmulBody {
  Matmul job;

  TARE_HD static std::int64_t element(const Matrix& matrix, std::int64_t batch, std::int64_t row, std::int64_t column) {
    const std::int64_t within = matrix.transposed ? column * matrix.leading + row : row * matrix.leading + column;
    return as<std::int64_t>(matrix.data)[batch * matrix.batch_stride + within];
  }

  TARE_HD void operator()(std::int64_t i) const {
    const std::int64_t batch = i / (job.m * job.n);
    std::int64_t sum = job.accumulate ? as<std::int64_t>(job.out)[i] : 0;
    for (std::int64_t k = 0; k < job.k; ++k) {
      sum += element(job.a, batch, i / job.n % job.m, k) * element(job.b, batch, k, i % job.n);
    }
    as<std::int64_t>(job.out)[i] = sum;
  }
};

template <class Launcher>
void multiply_integers(Launcher launcher, const Matmul& job) {
  launcher.each(job.batch * job.m * job.n, IntegerMatmulBody{job});
}

/// out += bias, for contiguous [outer, channels, inner].
inline Map bias_addition(Dtype dtype, void* out, const void* bias, std::int64_t outer, std::int64_t channels,
                         std::int64_t inner) {
  const std::int64_t count = outer * channels * inner;
  const Strided sums{out, dtype, false, {{count, 1}}};
  Strided terms{const_cast<void*>(bias), dtype, false, {{outer, 0}, {channels, 1}}};
  if (inner > 1) terms.axes.push_back({inner, 0});
  return {kFunctor<fn::Add>, dtype, count, sums, {sums, terms}};
}

inline Map bias_addition(const Convolve& job) {
  const Convolution& conv = job.conv;
  const std::int64_t pixels = conv.rows.output * conv.columns.output;
  const std::int64_t inner = conv.channels_last ? 1 : pixels;
  return bias_addition(conv.dtype, job.features, job.bias, conv.batch * pixels / inner, conv.out_channels, inner);
}

template <class T>
struct TriangleBody {
  Triangle job;

  TARE_HD void operator()(std::int64_t i) const {
    const bool is_left = i % job.columns < job.edge + i / job.columns % job.rows;
    as<T>(job.out)[i] = is_left == job.keeps_left ? as<T>(job.in)[i] : T{};
  }
};

template <class Launcher>
void triangle(Launcher launcher, const Triangle& job) {
  with_type(job.dtype,
            [&](auto zero) { launcher.each(job.batch * job.rows * job.columns, TriangleBody<decltype(zero)>{job}); });
}

}  // namespace tare::detail::gpu
