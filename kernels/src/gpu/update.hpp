// An optimizer's step on many parameters in one launch. They are cut into chunks, and a team takes each.
#pragma once

#include "kernels/internal/backend.hpp"

namespace tare::detail::gpu {

template <class Step, class T>
struct UpdateBody {
  static constexpr int kMost = 48;  ///< Parameters, which must fit in a kernel's arguments.
  static constexpr std::int64_t kChunk = 2048;

  Step step;
  UpdateBuffers parameters[kMost]{};
  std::int64_t first_chunk[kMost + 1]{};

  template <class Team>
  TARE_HD void operator()(Team& team, std::int64_t chunk) const {
    int which = 0;
    while (first_chunk[which + 1] <= chunk) ++which;
    const UpdateBuffers buffers = parameters[which];
    const std::int64_t begin = (chunk - first_chunk[which]) * kChunk;
    const std::int64_t end = begin + kChunk < buffers.count ? begin + kChunk : buffers.count;
    for (std::int64_t i = begin + team.lane(); i < end; i += Team::kSize) update(buffers, i);
  }

  TARE_HD void update(const UpdateBuffers& buffers, std::int64_t i) const {
    using A = Arithmetic<T>;
    const auto load = [i](const void* data) { return data != nullptr ? convert<A>(as<T>(data)[i]) : A(0); };
    A parameter = load(buffers.parameter);
    const A grad = load(buffers.grad);
    A state[] = {load(buffers.state[0]), load(buffers.state[1]), load(buffers.state[2])};
    step.apply(0, &parameter, &grad, &state[0], &state[1], &state[2]);
    as<T>(buffers.parameter)[i] = convert<T>(parameter);
    for (int s = 0; s < 3; ++s) {
      if (buffers.state[s] != nullptr) as<T>(buffers.state[s])[i] = convert<T>(state[s]);
    }
  }
};

template <class T, class Launcher, class Step>
void update_as(Launcher& launcher, const Step& step, std::span<const UpdateBuffers> parameters) {
  using Body = UpdateBody<Step, T>;
  while (!parameters.empty()) {
    Body body{step};
    int count = 0;
    for (; count < Body::kMost && count < std::ssize(parameters); ++count) {
      body.parameters[count] = parameters[count];
      body.first_chunk[count + 1] = body.first_chunk[count] + divide_up(parameters[count].count, Body::kChunk);
    }
    launcher.teams(body.first_chunk[count], body);
    parameters = parameters.subspan(count);
  }
}

template <class Launcher, class Step>
void update(Launcher launcher, const Step& step, std::span<const UpdateBuffers> parameters) {
  with_floating_type(parameters[0].dtype, [&](auto zero) {
    if constexpr (std::is_same_v<decltype(zero), double>) {
      update_as<double>(launcher, step, parameters);
    } else {
      update_as<decltype(zero)>(launcher, step.in_float(), parameters);
    }
  });
}

}  // namespace tare::detail::gpu
