#include <tare/eigen.hpp>

#include "tests/support/support.hpp"

TEST_CASE("an Eigen map shares a tensor's memory, whatever its strides, and a matrix is copied") {
  const Tensor x = tare::tensor({{1., 2., 3.}, {4., 5., 6.}});
  tare::as_eigen(x.t())(2, 0) = 30;
  CHECK(floats(x) == Floats{1, 2, 30, 4, 5, 6});
  CHECK(floats(tare::from_eigen(tare::as_eigen(x) * tare::as_eigen(x[1]))) == Floats{194, 77});
  Eigen::Matrix<double, 2, 3> by_columns;
  by_columns << 1, 2, 3, 4, 5, 6;
  CHECK(tare::from_eigen(by_columns).equal(tare::arange(1, 7, tare::kFloat64).view({2, 3})));
  CHECK(tare::from_eigen(Eigen::Vector3f(1, 2, 3)).sizes() == Shape{3});
  CHECK_THROWS_WITH(tare::as_eigen<double>(x), says("float32"));
  CHECK_THROWS_WITH(tare::as_eigen(x.to(kSim)), says("must be on the cpu"));
}
