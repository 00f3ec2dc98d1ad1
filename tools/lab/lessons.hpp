// A lesson is three files in examples/lessons: a program in C++, the same in PyTorch, and JSON with its words and
// diffs.
#pragma once

#include <nlohmann/json.hpp>

#include "tools/lab/programs.hpp"

namespace tare::detail {

struct Lesson {
  const LessonProgram& program(bool fixed) const;
  const LessonProgram& choice(std::size_t exercise, std::size_t choice) const;
  std::string python() const;

  std::string name;
  nlohmann::json text;
  std::vector<LessonProgram> programs{};
};

/// In the order of the course.
std::vector<Lesson> all_lessons();
/// Letter case does not matter, nor '_' for '-'.
Lesson find_lesson(const std::string& name);

}  // namespace tare::detail
