// What watching the copies has shown about a storage, as evidence for advice.
#pragma once

#include "tensor/internal/storage.hpp"

namespace tare::detail {

struct CopyNote {
  bool is_copy_of_weights = false;  ///< Whether it was copied from a parameter, or into one.
  Origin joined_by;                 ///< The cat() that made it, if one did.
  /// How often in a row that line has joined something to its own result, as `all = cat({all, more})` does.
  std::uint8_t regrowths = 0;
};

CopyNote copy_note_of(const Storage& storage);
LaunchObserver& copy_observer();

}  // namespace tare::detail
