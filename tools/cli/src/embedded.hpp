#pragma once

#include <string_view>

namespace tare::detail {

/// The text of a lesson or of a part of the report's page, which the build put into the command.
std::string_view embedded_file(std::string_view name);

}  // namespace tare::detail
