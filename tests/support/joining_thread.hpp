#pragma once

#include <thread>

/// Stands in for std::jthread, which Apple's library has only lately.
struct JoiningThread : std::thread {
  using std::thread::thread;
  JoiningThread(JoiningThread&&) = default;
  JoiningThread& operator=(JoiningThread&&) = default;
  ~JoiningThread() {
    if (joinable()) join();
  }
};
