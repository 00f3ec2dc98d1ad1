#include <atomic>
#include <string_view>

#include <tare/memory/call_site.hpp>

#include "memory/src/fail.hpp"
#include "memory/src/op_scope.hpp"

namespace tare {

std::string to_string(const CallSite& site) {
  if (site.file == nullptr) return "an unknown line";
  const std::string_view path = site.file;
  return fmt::format("{}:{}", path.substr(path.find_last_of("/\\") + 1), site.line);
}

std::string to_string(const Origin& origin) {
  std::string text = fmt::format("{}{} at {}", origin.backward ? "the backward of " : "",
                                 origin.op != nullptr ? origin.op : "a call", to_string(origin.site));
  if (origin.module != nullptr) text += fmt::format(" (in {})", origin.module);
  return text;
}

bool detail::is_in_standard_library(const CallSite& site) {
  return site.file != nullptr && std::string_view(site.file).find("/c++/") != std::string_view::npos &&
         std::string_view(site.file).find("/include/") != std::string_view::npos;
}

std::uint64_t detail::first_call() {
  static constinit std::atomic<std::uint64_t> threads{0};
  return ++threads << 40;
}

void detail::throw_error(const std::string& message) {
  if (current_origin.site.file == nullptr) throw Error(message);
  throw Error(to_string(current_origin) + ": " + message);
}

}  // namespace tare
