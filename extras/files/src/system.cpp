#include "extras/files/internal/system.hpp"

#include <csignal>
#include <cstdlib>
#include <thread>

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

namespace tare::detail {

bool flush_to_disk(const char* path) noexcept {
  const int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;
  const bool flushed = fsync(file) == 0;
  close(file);
  return flushed;
}

long process_id() { return getpid(); }

void set_environment_variable(const char* name, const char* value) { setenv(name, value, /*overwrite=*/1); }

void run_in_background(std::function<void()> work) {
  // A new thread starts with its creator's mask.
  struct BlockedSignals {
    BlockedSignals() {
      sigset_t all;
      sigfillset(&all);
      pthread_sigmask(SIG_SETMASK, &all, &previous);
    }
    ~BlockedSignals() { pthread_sigmask(SIG_SETMASK, &previous, nullptr); }
    sigset_t previous{};
  };
  background_lock();
  const BlockedSignals blocked;
  std::thread(std::move(work)).detach();
}

std::mutex& background_lock() {
  static auto* const mutex = [] {
    static constexpr auto kUnlock = [] { background_lock().unlock(); };
    pthread_atfork([] { background_lock().lock(); }, kUnlock, kUnlock);
    return new std::mutex;
  }();
  return *mutex;
}

}  // namespace tare::detail
