#include "tools/lab/screen.hpp"

#include <algorithm>
#include <iostream>
#include <sstream>

namespace tare::detail {

Screen::Screen(std::ostream& out) : out_(out) {
  const std::optional<TerminalSize> terminal = &out == &std::cout ? terminal_size() : std::nullopt;
  if (!terminal) return;
  has_reader_ = true;
  size_ = {std::clamp<std::size_t>(terminal->columns, 30, 120), std::max<std::size_t>(terminal->rows, 8)};
}

void Screen::print(const std::string& text) {
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    // The rest of a line goes below its last column of text, which begins after two spaces.
    const std::size_t gap = line.rfind("  ", width() / 3);
    const std::size_t indent = gap == std::string::npos ? 0 : gap + 2;
    while (line.size() > width()) {
      const std::size_t space = line.rfind(' ', width());
      const bool has_space = space != std::string::npos && space > indent;
      print_row(line.substr(0, has_space ? space : width()));
      line.replace(0, has_space ? space + 1 : width(), indent, ' ');
    }
    print_row(line);
  }
  out_.flush();
}

void Screen::print_row(std::string_view row) {
  if (has_reader_ && unread_rows_ + 2 >= size_.rows) ask("Press Enter to go on.");
  out_ << row << '\n';
  ++unread_rows_;
}

std::string Screen::ask(const std::string& prompt) {
  std::string answer;
  if (!has_reader_) return answer;
  out_ << prompt << ' ' << std::flush;
  has_reader_ = static_cast<bool>(std::getline(std::cin, answer));
  unread_rows_ = 0;
  return answer;
}

}  // namespace tare::detail
