#pragma once

#include <string>

#include <tare/memory/stats.hpp>

namespace tare::detail {

std::string format_summary(const std::string& title, const memory::Stats& stats, std::size_t capacity);

}  // namespace tare::detail
