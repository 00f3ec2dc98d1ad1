#pragma once

#include "tools/lab/lab.hpp"

namespace tare::detail {

/// Runs every lesson and exercise, and writes the course into the folder `options.site`, as pages that need no network.
void write_site(const LabOptions& options, std::ostream& out);

}  // namespace tare::detail
