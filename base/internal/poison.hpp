// Under AddressSanitizer a cached block is marked as freed, or the caches would hide every use after free.
#pragma once

#include <cstddef>

#if defined(__SANITIZE_ADDRESS__)
#define TARE_ASAN
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define TARE_ASAN
#endif
#endif

#ifdef TARE_ASAN
#include <sanitizer/asan_interface.h>
#include <sanitizer/lsan_interface.h>
#endif

namespace tare::detail {

#ifdef TARE_ASAN
inline void set_poisoned(const void* data, std::size_t bytes, bool poisoned) {
  if (data == nullptr) return;
  (poisoned ? __asan_poison_memory_region : __asan_unpoison_memory_region)(data, bytes);
  // The leak checker follows no pointer in poisoned memory, where the cpu's cache has its links.
  if (poisoned) __lsan_ignore_object(data);
}
#else
inline void set_poisoned(const void* /*data*/, std::size_t /*bytes*/, bool /*poisoned*/) {}
#endif

}  // namespace tare::detail
