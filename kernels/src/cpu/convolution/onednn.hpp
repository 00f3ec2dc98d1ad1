#pragma once

#include "kernels/internal/backend.hpp"

namespace tare::detail::onednn {

/// Whether tare was built with it, and it does this job well on images with their channels last.
bool suits(const Convolve& job);

/// For such images. False if oneDNN has no kernel for the job.
bool convolve(const Convolve& job);

}  // namespace tare::detail::onednn
