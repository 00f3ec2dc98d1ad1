#pragma once

#include <fstream>
#include <functional>
#include <string>

namespace tare::detail {

/// Throws an Error that names the file and the cause.
std::ifstream open_file(const std::string& path);

/// Replaces the file with what `write` writes, wholly or not at all: a crash or a full disk leaves the old one.
void write_file(const std::string& path, const std::function<void(std::ostream&)>& write);
/// For a file that will be written only after long work.
void require_writable_file(const std::string& path);

}  // namespace tare::detail
