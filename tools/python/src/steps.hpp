#pragma once

#include <nanobind/nanobind.h>

namespace tare::detail::python {

/// Adds the storyboard, to which steps.py gives a census for each picture.
void bind_steps(nanobind::module_& module);

}  // namespace tare::detail::python
