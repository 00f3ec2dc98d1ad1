// What an expandable segment is made of on a real GPU: addresses, into which pages of memory are mapped.
#pragma once

#include <cstddef>

namespace tare::detail {

bool has_virtual_memory(int device);

/// Offsets and sizes are multiples of the page.
struct VirtualRange {
  static VirtualRange reserve(int device, std::size_t size, std::size_t page);
  /// If the GPU has too little memory, it maps nothing and returns false.
  bool map(std::size_t offset, std::size_t bytes) const;
  void unmap(std::size_t offset, std::size_t bytes) const;
  void release() const;

  int device;
  void* start;
  std::size_t size;
  std::size_t page;
};

}  // namespace tare::detail
