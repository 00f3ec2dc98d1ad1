#pragma once

#include <new>
#include <vector>

#include "memory/src/system.hpp"

namespace tare::detail {

/// Takes long arrays in large pages. In small ones, a large census would spend a third of its time in page faults.
template <class T>
struct LargePages {
  using value_type = T;
  static constexpr std::size_t kFewest = (std::size_t{2} << 20) / sizeof(T);

  T* allocate(std::size_t count) {
    void* memory = count < kFewest ? ::operator new(count * sizeof(T)) : map_pages(count * sizeof(T));
    if (memory == nullptr) throw std::bad_alloc();
    return static_cast<T*>(memory);
  }
  void deallocate(T* memory, std::size_t count) {
    count < kFewest ? ::operator delete(memory) : unmap_pages(memory, count * sizeof(T));
  }
  friend bool operator==(LargePages, LargePages) = default;

  LargePages() = default;
  template <class Other>
  LargePages(LargePages<Other> /*other*/) {}
};

/// One entry for each object of a census.
template <class T>
using Column = std::vector<T, LargePages<T>>;

}  // namespace tare::detail
