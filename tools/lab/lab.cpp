#include "tools/lab/lab.hpp"

#include <iostream>
#include <sstream>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <tare/memory/memory.hpp>

#include "extras/files/internal/file.hpp"
#include "extras/inspect/internal/recording.hpp"
#include "memory/internal/caching_allocator.hpp"
#include "memory/internal/devices.hpp"
#include "tools/cli/src/report.hpp"
#include "tools/cli/src/steps.hpp"
#include "tools/lab/lessons.hpp"

namespace tare::detail {
namespace {

using memory::format_bytes;

/// Records a lesson and takes its output, and afterwards leaves the device as it was.
class Bench {
 public:
  explicit Bench(Device device)
      : device_(device),
        capacity_(memory::capacity(device)),
        settings_(device.is_cpu() ? "" : caching_allocator_of(device).settings().text) {
    memory::empty_cache();
    recording_ = Recording::start(1'000'000);
    console_ = std::cout.rdbuf(output_.rdbuf());
  }

  ~Bench() {
    std::cout.rdbuf(console_);
    recording_->stop();
    memory::set_capacity(device_, capacity_);
    if (!device_.is_cpu()) memory::set_allocator_settings(device_, settings_);
  }

  std::string output() const { return output_.str(); }

  Timeline timeline() const {
    for (Timeline& timeline : recording_->timelines()) {
      if (timeline.device == device_.str()) return std::move(timeline);
    }
    return {};
  }

 private:
  Device device_;
  std::size_t capacity_;
  std::string settings_;
  std::shared_ptr<Recording> recording_;
  std::ostringstream output_;
  std::streambuf* console_;
};

struct Run {
  std::string output;
  std::string failure;
  Steps steps;
};

Run run(const Lesson& lesson, const LabOptions& options, bool fixed) {
  std::vector<std::string> words = {lesson.name, "--device=" + options.device};
  if (fixed) words.emplace_back("--fix");
  if (!options.capacity.empty()) words.push_back("--capacity=" + options.capacity);
  std::vector<char*> arguments;
  arguments.reserve(words.size());
  for (std::string& word : words) arguments.push_back(word.data());

  const Bench bench(options.device);
  std::string failure;
  try {
    lesson.main(static_cast<int>(arguments.size()), arguments.data());
  } catch (const OutOfMemoryError& error) {
    failure = error.what();
  }
  const Timeline timeline = bench.timeline();
  if (!options.html.empty() && fixed == options.fix)
    write_report(timeline, "tare lab " + lesson.name + (fixed ? " --fix" : ""), options.html);
  return {bench.output(), failure, Steps(timeline)};
}

std::string to_json(const Lesson& lesson, const LabOptions& options, const Run& result) {
  nlohmann::ordered_json object = {{"lesson", lesson.name},
                                   {"fixed", options.fix},
                                   {"device", Device(options.device).str()},
                                   {"capacity", result.steps.capacity},
                                   {"out_of_memory", !result.failure.empty()},
                                   {"steps_completed", result.steps.marked.size()},
                                   {"peak_allocated", result.steps.peak_allocated},
                                   {"peak_reserved", result.steps.peak_reserved},
                                   {"allocated", nlohmann::json::array()},
                                   {"reserved", nlohmann::json::array()},
                                   {"output", result.output},
                                   {"explanation", result.failure}};
  for (const Step& step : result.steps.marked) {
    object["allocated"].push_back(step.allocated);
    object["reserved"].push_back(step.reserved);
  }
  return object.dump() + '\n';
}

std::string tell(const Run& result) {
  return result.output + (result.output.empty() ? "" : "\n") + result.steps.chart() +
         (result.failure.empty() ? "" : "\n" + result.failure + "\n");
}

std::string figures(const char* name, const Run& result) {
  const Steps& steps = result.steps;
  return fmt::format("{:<12}{:>7}{:>17}{:>17}{:>17}  {}\n", name, steps.marked.size(),
                     format_bytes(steps.peak_allocated), format_bytes(steps.peak_reserved),
                     steps.marked.empty() ? "" : format_bytes(steps.marked.back().allocated),
                     result.failure.empty() ? "finished" : "out of memory");
}

void list_lessons(const LabOptions& options, std::ostream& out) {
  nlohmann::json list = nlohmann::json::array();
  for (const Lesson& lesson : all_lessons()) {
    list.push_back({{"lesson", lesson.name}, {"question", lesson.question.substr(0, lesson.question.size() - 1)}});
    if (!options.json) out << fmt::format("{:<18}{}", lesson.name, lesson.question);
  }
  out << (options.json ? list.dump() : "\nRun one with: tare lab NAME") << '\n';
}

}  // namespace

void run_lab(const LabOptions& options, std::ostream& out) {
  if (options.lesson.empty()) return list_lessons(options, out);
  const Lesson lesson = find_lesson(options.lesson);
  // Refused before anything is printed.
  memory::capacity(options.device);
  if (!options.capacity.empty()) memory::parse_bytes(options.capacity);
  if (!options.html.empty()) require_writable_file(options.html);
  if (options.json) return void(out << to_json(lesson, options, run(lesson, options, options.fix)));

  out << lesson.question << "\nexamples/lessons/" << lesson.file << '\n' << lesson.code << std::endl;
  std::string table = fmt::format("\n{:<12}{:>7}{:>17}{:>17}{:>17}\n", "", "steps", "peak allocated", "peak reserved",
                                  "after the last");
  if (!options.fix) {
    const Run broken = run(lesson, options, /*fixed=*/false);
    out << tell(broken) << '\n' << lesson.answer;
    table += figures("as written", broken);
  }
  out << lesson.fix << std::endl;
  const Run fixed = run(lesson, options, /*fixed=*/true);
  out << tell(fixed) << table << figures("fixed", fixed);
}

}  // namespace tare::detail
