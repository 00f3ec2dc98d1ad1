// The threads that share a kernel's work. OpenMP's would wait for every member of the team, which takes milliseconds
// when another process has that member's core. Here the caller takes parts too, and waits only for those that another
// thread has begun.
#include "kernels/src/cpu/parallel.hpp"

#include <atomic>
#include <chrono>
#include <exception>
#include <mutex>
#include <thread>

#include <omp.h>

#include "base/internal/fail.hpp"
#include "base/internal/system.hpp"

namespace tare {
namespace {

std::atomic<int>& thread_count() {
  static std::atomic<int> count = std::min(omp_get_max_threads(), detail::available_processors());
  return count;
}

/// Waking a thread takes longer than the usual gap between two kernels, so it looks for a while before it sleeps.
/// Only an idle helper gives way meanwhile: the caller would lose its turn on a busy core.
template <class Condition>
void await(const std::atomic<int>& value, bool gives_way, const Condition& is_met) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = Clock::now();
  for (int seen = value; !is_met(seen); seen = value) {
    const Clock::duration waited = Clock::now() - start;
    if (waited > std::chrono::microseconds(500)) {
      value.wait(seen);
    } else if (gives_way && waited > std::chrono::microseconds(30)) {
      std::this_thread::yield();
    }
  }
}

class ThreadPool {
 public:
  using Run = void (*)(const void* body, int part);

  /// False if the pool is at other work.
  bool try_run(int parts, Run run, const void* body) {
    if (busy_.exchange(true, std::memory_order_acquire)) return false;
    spawn(std::min(parts, processors_) - 1);
    run_ = run;
    body_ = body;
    parts_ = unfinished_ = parts;
    unclaimed_ = parts;
    unclaimed_.notify_all();
    work();
    await(unfinished_, /*gives_way=*/false, [](int count) { return count == 0; });
    const std::exception_ptr failure = std::exchange(failure_, nullptr);
    busy_.store(false, std::memory_order_release);
    if (failure) std::rethrow_exception(failure);
    return true;
  }

 private:
  void spawn(int wanted) noexcept try {
    for (; spawned_ < wanted; ++spawned_) {
      std::thread([this] {
        for (;; work()) await(unclaimed_, /*gives_way=*/true, [](int count) { return count > 0; });
      }).detach();
    }
  } catch (const std::exception&) {
    processors_ = spawned_ + 1;  // The system gives no more threads.
  }

  void work() {
    for (int left = unclaimed_; left > 0; left = unclaimed_) {
      if (!unclaimed_.compare_exchange_weak(left, left - 1)) continue;
      try {
        run_(body_, parts_ - left);
      } catch (...) {
        const std::lock_guard lock(failure_mutex_);
        failure_ = std::current_exception();
      }
      if (--unfinished_ == 0) unfinished_.notify_all();
    }
  }

  int processors_ = detail::available_processors();
  int spawned_ = 0;
  std::atomic<bool> busy_{false};
  std::mutex failure_mutex_;
  std::exception_ptr failure_;
  alignas(64) std::atomic<int> unclaimed_{0};
  std::atomic<int> unfinished_{0};
  int parts_ = 0;
  Run run_ = nullptr;
  const void* body_ = nullptr;
};

}  // namespace

void set_num_threads(int count) {
  constexpr int kMost = 1024;
  if (count < 1 || count > kMost) detail::fail("set_num_threads: the count is {}, but must be 1 to {}", count, kMost);
  thread_count() = count;
}

int get_num_threads() { return thread_count().load(std::memory_order_relaxed); }

void detail::run_parts(int parts, void (*run)(const void* body, int part), const void* body) {
  static auto* const pool = new ThreadPool;
  if (pool->try_run(parts, run, body)) return;
  for (int part = 0; part < parts; ++part) run(body, part);
}

}  // namespace tare
