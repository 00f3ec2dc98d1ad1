#include <array>
#include <ostream>

#include <fmt/format.h>

#include <tare/kernels/scalar.hpp>
#include <tare/kernels/shape.hpp>

namespace tare {

std::string to_string(Dtype dtype) {
  constexpr std::array kNames = {"bool", "uint8", "int64", "float32", "float64"};
  return kNames.at(static_cast<std::size_t>(dtype));
}

std::string to_string(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

std::string to_string(const Scalar& scalar) {
  if (scalar.type() == kBool) return fmt::to_string(scalar.toBool());
  return scalar.type() == kInt64 ? fmt::to_string(scalar.toLong()) : fmt::to_string(scalar.toDouble());
}

std::ostream& operator<<(std::ostream& out, const Scalar& scalar) { return out << to_string(scalar); }
std::ostream& operator<<(std::ostream& out, Dtype dtype) { return out << to_string(dtype); }
std::ostream& operator<<(std::ostream& out, const Shape& shape) { return out << to_string(shape); }

}  // namespace tare
