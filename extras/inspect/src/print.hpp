#pragma once

#include <tare/inspect/explain.hpp>

namespace tare::detail {

/// The lines below a holder's summary: who shares it, its largest parts, and its fix.
std::vector<std::string> details_of(const memory::Holder& holder);

/// What follows the line about the capacity.
std::string describe_uses(const memory::Explanation& explanation);
std::string describe_holders(const memory::Explanation& explanation);

}  // namespace tare::detail
