#pragma once

#include <string>

#include "tensor/internal/array.hpp"

namespace tare::detail {

/// The elements in nested brackets, as Python prints them. Later lines start with `indent` spaces. A large array
/// shows only the ends of each dim, and reads nothing else.
std::string format_elements(const Array& array, std::size_t indent);

}  // namespace tare::detail
