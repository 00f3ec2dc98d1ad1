#pragma once

#include <cstdint>

namespace tare::detail {

/// to[column][row] = from[row][column], where each side's rows lie its `leading` apart. For float and double.
template <class T>
void transpose(const T* from, std::int64_t from_leading, T* to, std::int64_t to_leading, std::int64_t rows,
               std::int64_t columns);

}  // namespace tare::detail
