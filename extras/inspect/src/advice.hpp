#pragma once

#include "extras/inspect/src/requests.hpp"
#include "extras/inspect/src/survey.hpp"
#include "memory/internal/listener.hpp"

namespace tare::detail {

/// The finding's holder, with its kind, summary and fix.
memory::Holder advise(const Finding& finding);

/// Sets the cause and the diagnosis. `earlier` are the requests that bear on the one that failed.
void diagnose(memory::Explanation& state, const Failure& failure, const RequestHistory& earlier);

}  // namespace tare::detail
