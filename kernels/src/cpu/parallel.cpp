#include "kernels/src/cpu/parallel.hpp"

#include <atomic>
#include <exception>

#include <omp.h>

#include "memory/src/fail.hpp"

namespace tare {
namespace {

std::atomic<int>& thread_count() {
  static std::atomic<int> count = omp_get_max_threads();
  return count;
}

}  // namespace

void set_num_threads(int count) {
  constexpr int kMost = 1024;
  if (count < 1 || count > kMost) detail::fail("set_num_threads: the count is {}, but must be 1 to {}", count, kMost);
  thread_count() = count;
}

int get_num_threads() { return thread_count().load(std::memory_order_relaxed); }

void detail::run_parts(int parts, void (*run)(const void* body, int part), const void* body) {
  std::exception_ptr failure;
  // Always the whole team, because OpenMP ends and restarts threads when its size changes.
#pragma omp parallel for schedule(static, 1) num_threads(get_num_threads())
  for (int part = 0; part < parts; ++part) {
    try {
      run(body, part);
    } catch (...) {
#pragma omp critical
      failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace tare
