#include <exception>
#include <filesystem>
#include <iostream>

#include <CLI/CLI.hpp>

#include "cli/src/lab.hpp"
#include "cli/src/replay.hpp"
#include "cli/src/report.hpp"

using namespace tare::detail;

int main(int argc, char** argv) try {
  CLI::App app("Tools that come with the tare tensor library.", "tare");
  app.set_version_flag("--version", TARE_VERSION);
  app.require_subcommand(1);

  LabOptions lesson;
  CLI::App* lab = app.add_subcommand("lab", "List the lessons on memory, or run one.");
  lab->add_option("name", lesson.lesson, "A lesson");
  lab->add_flag("--fix", lesson.fix, "Run only the fixed version");
  lab->add_option("--device", lesson.device, "sim, cpu or cuda");
  lab->add_option("--capacity", lesson.capacity, "The device's memory, such as 512MiB or 2g");
  lab->add_option("--html", lesson.html, "Also write the run's report to this file");
  lab->add_flag("--json", lesson.json, "Print only the run's figures, as one object");
  lab->callback([&] { run_lab(lesson, std::cout); });

  std::string path;
  std::string device;
  const auto trace_command = [&](const char* name, const char* description) {
    CLI::App* command = app.add_subcommand(name, description);
    command->add_option("trace", path, "A trace in JSON lines")->required();
    command->add_option("--device", device,
                        "Which of the trace's devices; by default the one that ran out, or the fullest");
    return command;
  };

  bool csv = false;
  CLI::App* replay = trace_command("replay", "Run a trace through the caching allocator.");
  replay->add_flag("--csv", csv, "Print the statistics after every event, in place of a summary");
  replay->callback([&] {
    tare::detail::replay(read_trace(path, device), csv ? ReplayOutput::Csv : ReplayOutput::Summary, std::cout);
  });

  std::string page;
  CLI::App* report = trace_command("report", "Draw a trace as one page that works offline.");
  report->add_option("-o,--output", page, "The HTML file to write")->required();
  report->callback([&] {
    if (std::error_code absent; std::filesystem::equivalent(path, page, absent))
      throw std::runtime_error(page + " is the trace itself; name another file");
    write_report(placed_timeline(read_trace(path, device)), std::filesystem::path(path).filename(), page);
  });

  CLI11_PARSE(app, argc, argv);
  if (!std::cout.flush()) throw std::runtime_error("cannot write the output");
  return 0;
} catch (const std::exception& error) {
  std::cerr << "tare: " << error.what() << '\n';
  return 1;
}
