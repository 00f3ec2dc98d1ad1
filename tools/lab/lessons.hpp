#pragma once

#include <string>
#include <vector>

namespace tare::detail {

/// A program in examples/lessons. Its words come from its source: the opening comment has the question, the answer
/// and "Fix:", and "lab: from here" and "lab: to here" enclose the lines to show.
struct Lesson {
  std::string name;
  std::string file;
  int (*main)(int, char**);
  std::string question{};
  std::string answer{};
  std::string fix{};
  std::string code{};  ///< With line numbers.
};

std::vector<Lesson> all_lessons();
/// Letter case does not matter, nor '_' for '-'.
Lesson find_lesson(const std::string& name);

}  // namespace tare::detail
