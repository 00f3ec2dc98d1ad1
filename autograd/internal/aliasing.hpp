// Views and in-place writes.
//
// A write through a view changes its base, and so every other view of that base. It is recorded on the base, whose
// new history is "the old one, with this window replaced". Each view notices from the storage's version that its own
// history is out of date, and rebuilds it as "this window of the base".
#pragma once

#include "autograd/internal/graph.hpp"

namespace tare::detail {

/// A tensor over `window`, which lies in the storage of `source`. It has no history yet.
Tensor make_view(const Tensor& source, Array window, ViewKind kind = ViewKind::Plain);

/// Brings the history of a tensor that has a base up to date.
void refresh_view(const Tensor& view);

/// Call before a write that will be recorded. Throws where PyTorch refuses one.
void check_recordable_write(const Tensor& target);

/// Tells the graphs that saved `target` that it changed.
void count_write(const Tensor& target);
/// Call after every op that writes. It counts the write, and makes that op the origin.
void note_write(const Tensor& target);

/// Call after note_write and after attaching the write's node to `target`.
void pass_history_to_base(const Tensor& target);

/// Runs `write()`, which changes `target`, and gives it `node` as its history. That is null if nothing is recorded.
void write_in_place(const Tensor& target, const Ref<Node>& node, const std::function<void()>& write);

/// Runs `write()`, which replaces all of `target` with `source`, or if that is undefined, with constants.
void overwrite(const char* name, const Tensor& target, const Tensor& source, const std::function<void()>& write);

}  // namespace tare::detail
