#pragma once

#include <stdexcept>

namespace tare {

/// What tare throws for bad input. The message names the op or file, the offending values and the remedy.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace tare
