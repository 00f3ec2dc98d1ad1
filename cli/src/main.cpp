#include <exception>
#include <iostream>

#include <CLI/CLI.hpp>

#include "cli/src/replay.hpp"

int main(int argc, char** argv) try {
  CLI::App app("Tools that come with the tare tensor library.", "tare");
  app.set_version_flag("--version", TARE_VERSION);
  app.require_subcommand(1);

  std::string trace;
  bool csv = false;
  CLI::App* replay = app.add_subcommand("replay", "Run an allocation trace through the caching allocator.");
  replay->add_option("trace", trace, "A trace in JSON lines")->required();
  replay->add_flag("--csv", csv, "Print the statistics after every event, in place of a summary");
  CLI11_PARSE(app, argc, argv);

  using tare::detail::ReplayOutput;
  tare::detail::replay(trace, csv ? ReplayOutput::Csv : ReplayOutput::Summary, std::cout);
  if (!std::cout.flush()) throw std::runtime_error("cannot write the output");
  return 0;
} catch (const std::exception& error) {
  std::cerr << "tare: " << error.what() << '\n';
  return 1;
}
