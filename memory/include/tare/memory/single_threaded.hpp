#pragma once

#include <memory>

namespace tare::detail {

/// Whether the program has yet to start a thread. Until then tare does without atomic instructions, as
/// std::shared_ptr does.
inline bool is_single_threaded() noexcept {
#if defined(_GLIBCXX_RELEASE) && _GLIBCXX_RELEASE >= 11
  return __gnu_cxx::__is_single_threaded();
#else
  return false;
#endif
}

}  // namespace tare::detail
