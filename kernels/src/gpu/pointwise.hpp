#pragma once

#include <array>
#include <utility>

#include "kernels/src/gpu/access.hpp"

namespace tare::detail::gpu {

template <class F, class T, std::size_t... I>
struct MapBody {
  Access<T> out;
  Access<T> in[sizeof...(I)];

  TARE_HD void operator()(std::int64_t i) const { out.write(i, static_cast<T>(F::call(in[I].read(i)...))); }
};

template <class F, class T, class Launcher, std::size_t... I>
void map_with(Launcher& launcher, const Map& job, std::index_sequence<I...> /*operands*/) {
  if constexpr (kComputesIn<F, T>) launcher.each(job.count, MapBody<F, T, I...>{job.out, {job.in[I]...}});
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

template <class T>
struct CopyBody {
  Access<T> out;
  Access<T> in;

  TARE_HD void operator()(std::int64_t i) const { out.write(i, in.read(i)); }
};

template <class Launcher>
void copy(Launcher launcher, std::int64_t count, const Strided& out, const Strided& in) {
  with_type(out.dtype, [&](auto zero) { launcher.each(count, CopyBody<Arithmetic<decltype(zero)>>{out, in}); });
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

template <class Update, class T>
struct UpdateBody {
  Update update;
  UpdateBuffers buffers;

  TARE_HD void operator()(std::int64_t i) const {
    Arithmetic<T> parameter = as<T>(buffers.parameter)[i];
    const Arithmetic<T> grad = as<T>(buffers.grad)[i];
    Arithmetic<T> state[3] = {};
    Arithmetic<T>* used[3] = {};
    for (int s = 0; s < 3 && buffers.state[s] != nullptr; ++s) *(used[s] = &state[s]) = as<T>(buffers.state[s])[i];
    update.apply(0, &parameter, &grad, used[0], used[1], used[2]);
    as<T>(buffers.parameter)[i] = parameter;
    for (int s = 0; s < 3 && used[s] != nullptr; ++s) as<T>(buffers.state[s])[i] = state[s];
  }
};

template <class Launcher, class Update>
void update(Launcher launcher, const Update& rule, const UpdateBuffers& buffers) {
  with_floating_type(buffers.dtype, [&](auto zero) {
    launcher.each(buffers.count, UpdateBody<Update, decltype(zero)>{rule, buffers});
  });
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

/// features += bias, as a Map.
inline Map bias_addition(const Convolve& job) {
  const Convolution& conv = job.conv;
  const std::int64_t pixels = conv.rows.output * conv.columns.output;
  const std::int64_t count = conv.batch * conv.out_channels * pixels;
  const std::int64_t inner = conv.channels_last ? 1 : pixels;
  const Strided features{job.features, conv.dtype, false, {{count, 1}}};
  const Strided bias{const_cast<void*>(job.bias),
                     conv.dtype,
                     false,
                     {{count / conv.out_channels / inner, 0}, {conv.out_channels, 1}, {inner, 0}}};
  return {kFunctor<fn::Add>, conv.dtype, count, features, {features, bias}};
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
