// What must hold for each set of SIMD instructions. CTest runs this file once for each that the build has.
#include <cmath>
#include <cstdlib>
#include <functional>
#include <limits>

#include "tests/support/support.hpp"

namespace {

/// Both signs of numbers of every size, with the edges of the type among them.
template <class T>
std::vector<T> numbers_of_every_size() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> all = {0, 1, Limits::min(), Limits::max(), Limits::infinity(), Limits::quiet_NaN()};
  for (int power = Limits::min_exponent - Limits::digits; power < Limits::max_exponent - 1; power += 3)
    all.push_back(std::ldexp(T(1.37), power));
  for (int i = 1; i < 400; ++i) all.push_back(T(0.0317) * i);
  for (int i = 0; i < 100; ++i) all.push_back(T(7.3) * i);
  for (std::size_t i = all.size(); i-- > 0;) all.push_back(-all[i]);
  return all;
}

/// The C library's function of one double is the reference.
template <class T>
void check_function(const std::string& name, const std::function<Tensor(const Tensor&)>& ours,
                    double (*reference)(double)) {
  std::vector<T> inputs = numbers_of_every_size<T>();
#ifdef __MINGW32__
  // Its C library is no reference for the sine of a huge number.
  if (name == "sin" || name == "cos" || name == "tan") std::erase_if(inputs, [](T x) { return std::abs(x) > 1e6; });
#endif
  const std::vector<T> results =
      ours(tare::tensor(inputs, sizeof(T) == 4 ? tare::kFloat32 : tare::kFloat64)).template to_vector<T>();
  std::ostringstream wrong;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const auto expected = static_cast<T>(reference(inputs[i]));
    const T allowed = 8 * std::numeric_limits<T>::epsilon() * std::abs(expected) + 128 * std::numeric_limits<T>::min();
    const bool is_right = std::isfinite(expected) ? std::abs(results[i] - expected) <= allowed
                          : std::isnan(expected)  ? std::isnan(results[i])
                                                  : results[i] == expected;
    if (!is_right) wrong << name << '(' << inputs[i] << ") is " << results[i] << ", not " << expected << '\n';
  }
  INFO(wrong.str().substr(0, 500));
  CHECK(wrong.str().empty());
}

template <class T>
void check_functions() {
  // clang-format off
  check_function<T>("exp", [](const Tensor& x) { return x.exp(); }, [](double x) { return std::exp(x); });
  check_function<T>("expm1", [](const Tensor& x) { return tare::expm1(x); }, [](double x) { return std::expm1(x); });
  check_function<T>("log", [](const Tensor& x) { return x.log(); }, [](double x) { return std::log(x); });
  check_function<T>("log1p", [](const Tensor& x) { return tare::log1p(x); }, [](double x) { return std::log1p(x); });
  check_function<T>("sqrt", [](const Tensor& x) { return x.sqrt(); }, [](double x) { return std::sqrt(x); });
  check_function<T>("sin", [](const Tensor& x) { return x.sin(); }, [](double x) { return std::sin(x); });
  check_function<T>("cos", [](const Tensor& x) { return x.cos(); }, [](double x) { return std::cos(x); });
  check_function<T>("tan", [](const Tensor& x) { return tare::tan(x); }, [](double x) { return std::tan(x); });
  check_function<T>("tanh", [](const Tensor& x) { return x.tanh(); }, [](double x) { return std::tanh(x); });
  check_function<T>("erf", [](const Tensor& x) { return tare::erf(x); }, [](double x) { return std::erf(x); });
  check_function<T>("root", [](const Tensor& x) { return x.pow(0.75); }, [](double x) { return std::pow(x, 0.75); });
  check_function<T>("fifth", [](const Tensor& x) { return x.pow(5); }, [](double x) { return std::pow(x, 5); });
  check_function<T>("power", [](const Tensor& x) { return tare::pow(tare::full_like(x, 1.5), x); },
                    [](double x) { return std::pow(1.5, x); });
  // clang-format on
}

}  // namespace

TEST_CASE("vector maths agrees with the C library on numbers of every size") {
  check_functions<float>();
  check_functions<double>();
}

#ifdef TARE_CHOOSES_KERNELS
TEST_CASE("the widest kernels that the processor has are used, unless the environment holds them down") {
  const char* const setting = std::getenv("TARE_CPU_CAPABILITY");
  const std::string limit = setting != nullptr ? setting : "avx512";
  std::string expected = "sse2";
  if (limit != "sse2" && __builtin_cpu_supports("avx2")) expected = "avx2";
  if (limit == "avx512" && __builtin_cpu_supports("avx512bw")) expected = "avx512";
  CHECK(tare::get_cpu_capability() == expected);

  // Only the wider kernels fuse a multiplication with an addition, and so keep the square's last term.
  const Tensor a = tare::tensor({{1.0F, 1 + 0x1p-13F}});
  const Tensor b = tare::tensor({{-1 - 0x1p-12F}, {1 + 0x1p-13F}});
  CHECK(a.mm(b).item<float>() == (expected == "sse2" ? 0 : 0x1p-26F));
}
#endif
