// Softmax and layer normalisation: a team for each row.
#pragma once

#include "kernels/src/gpu/reduce.hpp"

namespace tare::detail::gpu {

/// Merges term(i) over a row. Every lane gets the result.
template <class R, class Team, class Term>
TARE_HD auto across(Team& team, std::int64_t length, const Term& term) {
  typename R::Total total = R::identity();
  for (std::int64_t i = team.lane(); i < length; i += Team::kSize) total = R::merge(total, term(i));
  return team.template merge<R>(total);
}

template <class T, class Team, class Term>
TARE_HD T row_sum(Team& team, std::int64_t length, const Term& term) {
  return across<reducer::Sum<T, T>>(team, length, term);
}

template <class T>
struct SoftmaxBody {
  using A = Arithmetic<T>;

  std::int64_t length;
  bool log;
  const T* in;
  T* out;

  template <class Team>
  TARE_HD void operator()(Team& team, std::int64_t row) const {
    const T* x = in + row * length;
    const A largest = across<reducer::Extreme<A, true>>(team, length, [=](std::int64_t i) { return x[i]; });
    const A sum = row_sum<A>(team, length, [=](std::int64_t i) { return Math<A>::exp(x[i] - largest); });
    const A log_sum = Math<A>::log(sum);
    for (std::int64_t i = team.lane(); i < length; i += Team::kSize) {
      out[row * length + i] = log ? x[i] - largest - log_sum : Math<A>::exp(x[i] - largest) / sum;
    }
  }
};

template <class T>
struct SoftmaxBackwardBody {
  using A = Arithmetic<T>;

  std::int64_t length;
  bool log;
  const T* grad;
  const T* result;
  T* out;

  template <class Team>
  TARE_HD void operator()(Team& team, std::int64_t row) const {
    const T* g = grad + row * length;
    const T* y = result + row * length;
    const A sum =
        row_sum<A>(team, length, [g, y, plain = log](std::int64_t i) { return plain ? A(g[i]) : g[i] * y[i]; });
    for (std::int64_t i = team.lane(); i < length; i += Team::kSize) {
      out[row * length + i] = log ? fn::LogSoftmaxBackward::call<A>(g[i], y[i], sum) : (g[i] - sum) * y[i];
    }
  }
};

template <class Launcher>
void softmax(Launcher launcher, const Rows& rows, bool log, const void* in, void* out) {
  with_floating_type(rows.dtype, [&](auto zero) {
    using T = decltype(zero);
    launcher.teams(rows.count, SoftmaxBody<T>{rows.length, log, as<T>(in), as<T>(out)});
  });
}

template <class Launcher>
void softmax_backward(Launcher launcher, const Rows& rows, bool log, const void* grad, const void* result, void* out) {
  with_floating_type(rows.dtype, [&](auto zero) {
    using T = decltype(zero);
    launcher.teams(rows.count, SoftmaxBackwardBody<T>{rows.length, log, as<T>(grad), as<T>(result), as<T>(out)});
  });
}

template <class T>
struct LayerNormBody {
  using A = Arithmetic<T>;

  LayerNorm norm;
  A eps;
  T* out;

  template <class Team>
  TARE_HD void operator()(Team& team, std::int64_t row) const {
    const std::int64_t length = norm.rows.length;
    const T* x = as<T>(norm.in) + row * length;
    const A mean = row_sum<A>(team, length, [=](std::int64_t i) { return x[i]; }) / length;
    using Squaring = OnGpu<reducer::SquaredDeviation<A>>;
    const auto squares = across<Squaring>(team, length, [=](std::int64_t i) { return Squaring::lift(x[i], mean, i); });
    const A scale = 1 / quotient(squares, static_cast<A>(length), /*takes_root=*/true, eps);
    if (team.lane() == 0) {
      as<A>(norm.mean)[row] = mean;
      as<A>(norm.rstd)[row] = scale;
    }
    for (std::int64_t i = team.lane(); i < length; i += Team::kSize) {
      out[row * length + i] = (x[i] - mean) * scale * (norm.weight != nullptr ? A(as<T>(norm.weight)[i]) : 1) +
                              (norm.bias != nullptr ? A(as<T>(norm.bias)[i]) : 0);
    }
  }
};

/// The body for the input's gradient, and the ends of the reduction over rows for the weight's.
template <class T>
struct LayerNormBackward {
  using A = Arithmetic<T>;

  LayerNorm norm;
  const T* grad;
  T* grad_in;
  T* grad_weight;

  TARE_HD A normalized(std::int64_t row, std::int64_t i) const {
    return (as<T>(norm.in)[row * norm.rows.length + i] - as<A>(norm.mean)[row]) * as<A>(norm.rstd)[row];
  }

  TARE_HD A scaled(std::int64_t row, std::int64_t i) const {
    return grad[row * norm.rows.length + i] * (norm.weight != nullptr ? A(as<T>(norm.weight)[i]) : 1);
  }

  template <class Team>
  TARE_HD void operator()(Team& team, std::int64_t row) const {
    const std::int64_t length = norm.rows.length;
    const A mean = row_sum<A>(team, length, [&](std::int64_t i) { return scaled(row, i); }) / length;
    const A projection =
        row_sum<A>(team, length, [&](std::int64_t i) { return scaled(row, i) * normalized(row, i); }) / length;
    for (std::int64_t i = team.lane(); i < length; i += Team::kSize) {
      grad_in[row * length + i] = (scaled(row, i) - mean - normalized(row, i) * projection) * as<A>(norm.rstd)[row];
    }
  }

  TARE_HD std::int64_t start(std::int64_t column) const { return column; }
  TARE_HD A term(std::int64_t start, std::int64_t column, std::int64_t row) const {
    return grad[row * norm.rows.length + start] * normalized(row, column);
  }
  TARE_HD void store(std::int64_t column, A total) const { grad_weight[column] = static_cast<T>(total); }
};

template <class Launcher>
void layer_norm(Launcher launcher, const LayerNorm& norm, double eps, void* out) {
  with_floating_type(norm.rows.dtype, [&](auto zero) {
    using T = decltype(zero);
    launcher.teams(norm.rows.count, LayerNormBody<T>{norm, static_cast<Arithmetic<T>>(eps), as<T>(out)});
  });
}

template <class Launcher>
void layer_norm_backward(Launcher launcher, const LayerNorm& norm, const void* grad, void* grad_in, void* grad_weight) {
  with_floating_type(norm.rows.dtype, [&](auto zero) {
    using T = decltype(zero);
    const LayerNormBackward<T> body{norm, as<T>(grad), as<T>(grad_in), as<T>(grad_weight)};
    if (grad_in != nullptr) launcher.teams(norm.rows.count, body);
    if (grad_weight != nullptr)
      reduce_terms<reducer::Sum<Arithmetic<T>, Arithmetic<T>>>(launcher, body, norm.rows.length, norm.rows.count, true);
  });
}

}  // namespace tare::detail::gpu
