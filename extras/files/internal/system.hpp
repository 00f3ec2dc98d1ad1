// Every call that the extras make to the operating system.
#pragma once

#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

namespace tare::detail {

/// Waits until the file would survive a loss of power. False, with errno set, if it would not.
bool flush_to_disk(const char* path) noexcept;

long process_id();
void set_environment_variable(const char* name, const char* value);

/// Runs a program from the PATH, with no shell, and returns what it prints. It is empty if the program has failed.
std::optional<std::string> run_program(const std::vector<std::string>& command, const std::string& input);

struct TerminalSize {
  std::size_t columns;
  std::size_t rows;
};
/// It is empty unless both the standard input and the standard output are a terminal.
std::optional<TerminalSize> terminal_size();

/// Starts a detached thread that takes no signals, so that they reach the program's own threads as before.
void run_in_background(std::function<void()> work);
/// Such a thread holds this whenever it works. fork() waits for it, so that the child inherits no lock that is held.
std::mutex& background_lock();

}  // namespace tare::detail
