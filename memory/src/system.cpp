#include "memory/src/system.hpp"

#include <algorithm>
#include <fstream>

#include <fcntl.h>
#include <omp.h>
#include <sys/mman.h>
#include <unistd.h>

namespace tare::detail {

void* map_pages(std::size_t bytes, bool on_demand) noexcept {
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | (on_demand ? MAP_NORESERVE : 0), -1, 0);
  if (pages == MAP_FAILED) return nullptr;
#ifdef MADV_HUGEPAGE
  // Touching a large block costs more in page faults than in arithmetic.
  madvise(pages, bytes, MADV_HUGEPAGE);
#endif
  return pages;
}

void discard_pages(void* pages, std::size_t bytes) noexcept { madvise(pages, bytes, MADV_DONTNEED); }
void unmap_pages(void* pages, std::size_t bytes) noexcept { munmap(pages, bytes); }

int available_processors() {
  // Linux's control groups give a quota of time in each period: version 2 in one file, and version 1 in two.
  long quota = 0;
  long period = 0;
  if (!(std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period)) {
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_quota_us") >> quota;
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_period_us") >> period;
  }
  const int processors = omp_get_num_procs();
  return quota > 0 && period > 0 ? static_cast<int>(std::clamp<long>(quota / period, 1, processors)) : processors;
}

bool flush_to_disk(const char* path) noexcept {
  const int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;
  const bool flushed = fsync(file) == 0;
  close(file);
  return flushed;
}

}  // namespace tare::detail
