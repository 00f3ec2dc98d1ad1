#include "lesson.hpp"

#include <cstdlib>

#include <CLI/CLI.hpp>

lesson::Flags lesson::start(int argc, char** argv, std::size_t capacity) {
  bool fixed = false;
  std::string device = "sim";
  std::string size = std::to_string(capacity);
  CLI::App app("A lesson of tare lab.");
  app.add_flag("--fix", fixed, "Run the fixed version");
  app.add_option("--device", device, "sim, cpu, cuda or meta");
  app.add_option("--capacity", size, "The device's memory, such as 512MiB or 2g");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    std::exit(app.exit(error));
  }
  memory::set_capacity(device, memory::parse_bytes(size));
  tare::manual_seed(0);
  return {device, fixed};
}
