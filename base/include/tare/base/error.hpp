#pragma once

#include <stdexcept>
#include <string>

namespace tare {

/// What tare throws for bad input. The message names the op or file, the offending values and the remedy.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
  // libtorch's names for what().
  std::string msg() const { return what(); }
  const char* what_without_backtrace() const noexcept { return what(); }
};

}  // namespace tare
