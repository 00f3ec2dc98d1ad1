#include "extras/inspect/src/copy_notes.hpp"

#include <algorithm>
#include <mutex>
#include <string_view>
#include <unordered_map>

#include "tensor/internal/array.hpp"

namespace tare::detail {
namespace {

/// Smaller storages are too frequent to be worth the time, and too small to change the advice.
bool is_worth_a_note(const Storage& storage) { return storage.allocation().bytes >= 4_KiB; }

bool is_whole(const Array& array) { return array.nbytes() == array.storage().allocation().bytes; }

class CopyObserver final : public LaunchObserver {
 public:
  void on_copy(const Array& out, const Array& in) override {
    if (!is_worth_a_note(out.storage()) || current_origin.op == nullptr) return;
    if (std::string_view(current_origin.op) == "cat") return note_join(out.storage(), in.storage());
    if (!is_whole(out) || !is_whole(in)) return;
    if (out.storage().use() == memory::Use::Parameter) {
      if (in.storage().use() != memory::Use::Parameter && is_worth_a_note(in.storage())) note_weights(in.storage());
    } else if (in.storage().use() == memory::Use::Parameter || note_of(in.storage()).is_copy_of_weights) {
      note_weights(out.storage());
    }
  }

  void on_free(const Storage& storage) noexcept override {
    if (!may_have_note(storage)) return;
    const std::lock_guard lock(mutex_);
    notes_.erase(&storage);
    has_notes_ = !notes_.empty();
  }

  CopyNote note_of(const Storage& storage) {
    if (!may_have_note(storage)) return {};
    const std::lock_guard lock(mutex_);
    const auto found = notes_.find(&storage);
    return found != notes_.end() ? found->second : CopyNote();
  }

 private:
  bool may_have_note(const Storage& storage) const {
    return has_notes_.load(std::memory_order_relaxed) && is_worth_a_note(storage);
  }

  void note_weights(const Storage& storage) {
    const std::lock_guard lock(mutex_);
    notes_[&storage].is_copy_of_weights = has_notes_ = true;
  }

  void note_join(const Storage& result, const Storage& part) {
    const CopyNote earlier = note_of(part);
    const CallSite& line = earlier.joined_by.site;
    const bool regrows = line.file == current_origin.site.file && line.line == current_origin.site.line;
    const std::lock_guard lock(mutex_);
    CopyNote& note = notes_[&result];
    has_notes_ = true;
    note.joined_by = current_origin;
    if (regrows) note.regrowths = std::clamp<int>(earlier.regrowths + 1, note.regrowths, UINT8_MAX);
  }

  std::mutex mutex_;
  std::unordered_map<const Storage*, CopyNote> notes_;
  std::atomic<bool> has_notes_{false};
};

CopyObserver& the_observer() {
  static auto* const observer = new CopyObserver;
  return *observer;
}

}  // namespace

CopyNote copy_note_of(const Storage& storage) { return the_observer().note_of(storage); }
LaunchObserver& copy_observer() { return the_observer(); }

}  // namespace tare::detail
