#pragma once

#include <iosfwd>
#include <string>

namespace tare::detail {

struct LabOptions {
  std::string lesson;  ///< Without one, they are listed.
  bool fix = false;
  std::string device = "sim";
  std::string capacity{};
  std::string html{};
  bool json = false;
};

void run_lab(const LabOptions& options, std::ostream& out);

}  // namespace tare::detail
