// The core does not know of this extra, so the extra attaches itself when the program starts. That is how every
// OutOfMemoryError gets its explanation, and how TARE_TRACE works, with no call in the program.
#pragma once

namespace tare::detail {

/// Its name is plain so that a linker can be told to keep it, in a program that includes none of this extra's headers.
extern "C" bool tare_attach_inspector();

inline const bool kInspectorIsAttached = tare_attach_inspector();

}  // namespace tare::detail
