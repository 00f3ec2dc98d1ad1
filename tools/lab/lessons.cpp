#include "tools/lab/lessons.hpp"

#include <algorithm>
#include <sstream>

#include <fmt/format.h>

#include "base/internal/fail.hpp"
#include "base/internal/text.hpp"
#include "tools/cli/src/embedded.hpp"

#define TARE_LESSON(name) int name##_lesson(int, char**);
#include "lessons.inc"
#undef TARE_LESSON

namespace tare::detail {
namespace {

std::string with_dashes(std::string name) {
  std::replace(name.begin(), name.end(), '_', '-');
  return name;
}

Lesson read_lesson(const std::string& stem, int (*main)(int, char**)) {
  Lesson lesson{with_dashes(stem), stem + ".cpp", main};
  std::istringstream source{std::string(embedded_file(lesson.file))};
  std::string* prose = &lesson.question;
  bool shown = false;
  int number = 1;
  for (std::string line; std::getline(source, line); ++number) {
    if (!line.starts_with("//")) prose = nullptr;
    if (line.ends_with("// lab: from here") || line.ends_with("// lab: to here")) {
      shown = !shown;
    } else if (shown) {
      lesson.code += fmt::format("{:4}{}{}\n", number, line.empty() ? "" : "  ", line);
    } else if (prose == &lesson.question && line == "//") {
      prose = &lesson.answer;
    } else if (prose != nullptr) {
      if (line.starts_with("// Fix:")) prose = &lesson.fix;
      *prose += line.substr(std::min<std::size_t>(3, line.size())) + '\n';
    }
  }
  return lesson;
}

}  // namespace

std::vector<Lesson> all_lessons() {
#define TARE_LESSON(name) read_lesson(#name, name##_lesson),
  return {
#include "lessons.inc"
  };
}

Lesson find_lesson(const std::string& name) {
  std::vector<std::string> names;
  for (Lesson& lesson : all_lessons()) {
    if (lesson.name == with_dashes(lower_case_without_spaces(name))) return std::move(lesson);
    names.push_back(lesson.name);
  }
  fail("there is no lesson '{}'; choose from {}", name, fmt::join(names, ", "));
}

}  // namespace tare::detail
