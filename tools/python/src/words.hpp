#pragma once

#include <string>

namespace tare::detail::python {

/// An explanation's text, with PyTorch's names in place of tare's.
std::string in_pytorchs_words(std::string text);

}  // namespace tare::detail::python
