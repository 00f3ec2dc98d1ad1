#pragma once

#include "inspect/src/survey.hpp"
#include "memory/src/listener.hpp"

namespace tare::detail {

/// The finding's holder, with its kind, summary and fix.
memory::Holder advise(const Finding& finding);

/// Sets the cause and the diagnosis.
void diagnose(memory::Explanation& state, const Failure& failure);

}  // namespace tare::detail
