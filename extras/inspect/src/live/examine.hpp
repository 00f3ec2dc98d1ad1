#pragma once

#include "extras/inspect/src/analysis/survey.hpp"

namespace tare::detail {

/// An explanation, with the survey that it was worked out from.
struct Examination {
  explicit Examination(Device device);

  Survey found;
  memory::Explanation explanation;
};

}  // namespace tare::detail
