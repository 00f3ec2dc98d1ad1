#pragma once

#include <string>

#include "kernels/internal/backend.hpp"

namespace tare::detail::cudnn {

/// What cuDNN finds wrong with the job's graph for a compute capability such as 80, or nothing. It needs no GPU.
std::string objection_to(const FusedAttention& job, int capability);

}  // namespace tare::detail::cudnn
