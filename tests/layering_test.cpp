#include <algorithm>

#include "support.hpp"

TEST_CASE("a module includes only those before it, and a public header only public and standard ones") {
  const std::vector<std::string> modules = {"memory", "kernels", "tensor", "autograd", "nn", "inspect", "cli"};
  for (auto module = modules.begin(); module != modules.end(); ++module) {
    for (const auto& entry : std::filesystem::recursive_directory_iterator(source_path(*module))) {
      if (!entry.is_regular_file()) continue;
      const bool is_public = entry.path().string().starts_with(source_path(*module + "/include").string());
      std::istringstream lines(read_file(entry.path()));
      for (std::string line; std::getline(lines, line);) {
        if (!line.starts_with("#include ")) continue;
        INFO(entry.path() << ": " << line);
        const std::string path = line.substr(line.starts_with("#include <tare/") ? 15 : 10);
        CHECK(std::find(module + 1, modules.end(), path.substr(0, path.find('/'))) == modules.end());
        const bool is_standard = path.find_first_of("./") == std::string::npos;
        if (is_public) CHECK((line.starts_with("#include <tare/") || is_standard));
      }
    }
  }
}
