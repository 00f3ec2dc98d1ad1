#include "extras/inspect/src/live/activity.hpp"

#include <algorithm>
#include <map>
#include <mutex>
#include <string_view>
#include <unordered_map>

#include "tensor/internal/launch.hpp"

namespace tare::detail {
namespace {

/// No program has as many lines that call ops, so the limit only keeps the history bounded.
constexpr std::size_t kMostOpsAtLines = 10'000;

bool is_whole(const Array& array) { return array.nbytes() == array.storage().allocation().bytes; }
bool is_parameter(const Storage& storage) { return storage.use() == memory::Use::Parameter; }
bool has_history(const Storage& storage) { return is_large(storage) || is_parameter(storage); }
bool is_in_cat() { return current_origin.op != nullptr && std::string_view(current_origin.op) == "cat"; }

/// Read the time before taking the observer's lock: a census holds its own lock while it asks for the histories.
Time now() { return Tracked::births(CensusLock()); }

class ActivityObserver final : public LaunchObserver {
 public:
  void on_use(const Work& work, std::span<const Array* const> operands) override {
    if (current_origin.backward || thread_state().is_rerun) return;
    const Time time = now();
    const std::lock_guard lock(mutex_);
    bool reads_large = false;
    for (std::size_t i = operands.size(); i-- > 0;) {
      if (!operands[i]->defined() || !has_history(operands[i]->storage())) continue;
      const Array& array = *operands[i];
      Note& note = notes_[&array.storage()];
      note.last_use = time;
      if (i < work.outputs) {
        note.is_computed = note.is_computed || reads_large;
        continue;
      }
      reads_large = reads_large || !array.shares_storage(*operands[0]);
      note_read(note, *operands[0], time);
      // In inference, weights may be plain tensors. They are then the right factor of a product.
      const bool is_right_factor = work.is_matmul && i == 2 && array.dim() == 2 && is_whole(array);
      if (is_parameter(array.storage()) || is_right_factor) note_read_of_weights(note, time);
    }
  }

  void on_copy(const Array& out, const Array& in) override {
    if (!is_large(&out) || current_origin.backward) return;
    const Time time = now();
    const std::lock_guard lock(mutex_);
    Note small;
    Note& source = is_large(&in) ? notes_[&in.storage()] : small;
    Note& target = notes_[&out.storage()];
    // A copy between devices is no launch, so on_use() does not hear of it.
    if (out.device() != in.device()) {
      source.last_use = time;
      note_read(source, out, time);
    }
    if (is_in_cat())
      return note_join(target, source, out.storage().allocation().bytes > in.storage().allocation().bytes, time);
    if (!is_whole(out) || !is_whole(in)) return;
    if (is_parameter(out.storage())) {
      source.is_copy_of_weights = !is_parameter(in.storage());
    } else if (is_parameter(in.storage()) || source.is_copy_of_weights) {
      target.is_copy_of_weights = true;
    }
  }

  void on_backward(const std::function<std::vector<Origin>()>& list_ops) override {
    const Time time = now();
    const std::lock_guard lock(mutex_);
    std::array<std::size_t, 8>& counts = history_.repetitions_per_backward;
    counts.at(history_.backwards.count() % counts.size()) = std::exchange(repetitions_since_backward_, 0);
    history_.backwards.add(time);
    ++pass_;
    // A line differentiates much the same ops each time, so a sample of its calls will do.
    if (history_.differentiated.size() > kMostOpsAtLines) return;
    const std::size_t earlier_calls = backward_calls_[op_at_line(current_origin)]++;
    if (earlier_calls >= 4 && earlier_calls % 32 != 0) return;
    for (const Origin& op : list_ops()) history_.differentiated.insert(op_at_line(op));
  }

  void on_step(std::span<const Update> /*updates*/) override { add_moment(history_.optimizer_steps); }
  void on_mark() { add_moment(history_.marks); }

  void on_free(const Storage& storage) noexcept override {
    if (!has_history(storage)) return;
    const Time time = is_parameter(storage) ? now() : 0;
    const std::lock_guard lock(mutex_);
    const auto found = notes_.find(&storage);
    if (found == notes_.end()) return;
    if (is_parameter(storage) && found->second.pass == pass_) begin_repetition(time);
    notes_.erase(found);
  }

  ProgramHistory history() {
    const std::lock_guard lock(mutex_);
    return history_;
  }

  BlockHistory history_of(const Storage& storage) {
    if (!has_history(storage)) return {};
    const std::lock_guard lock(mutex_);
    const auto found = notes_.find(&storage);
    return found != notes_.end() ? static_cast<const BlockHistory&>(found->second) : BlockHistory();
  }

 private:
  struct Note : BlockHistory {
    Origin joined_by;  ///< The cat() that made it, if one did.
    // Of weights: the last pass in which they were read, the first two lines that read them then, and the last call.
    std::uint64_t pass = 0;
    std::array<Origin, 2> readers;
    std::uint64_t last_call = 0;
  };

  void add_moment(Moments& moments) {
    const Time time = now();
    const std::lock_guard lock(mutex_);
    moments.add(time);
  }

  /// Being loaded into a model, or being copied by the cat() that will replace it, does not show that a block is
  /// needed.
  static void note_read(Note& note, const Array& result, Time time) {
    const bool is_loaded = note.is_copy_of_weights && result.defined() && is_parameter(result.storage());
    const bool regrows = note.chain_began != 0 && is_in_cat() && is_same_line(note.joined_by.site, current_origin.site);
    if (!is_loaded && !regrows) note.last_read = time;
  }

  static void note_join(Note& result, const Note& part, bool grows, Time time) {
    result.joined_by = current_origin;
    if (result.chain_began == 0) result.chain_began = time;
    if (!grows || part.chain_began == 0 || !is_same_line(part.joined_by.site, current_origin.site)) return;
    result.chain_began = std::min(result.chain_began, part.chain_began);
    result.regrowths = std::max(result.regrowths, part.regrowths + 1);
    result.chain_is_read = part.last_read != 0;
  }

  void note_read_of_weights(Note& note, Time time) {
    history_.last_read_of_weights = time;
    if (std::exchange(note.last_call, running_call) == running_call) return;
    const auto is_this_op = [](const Origin& reader) { return op_at_line(reader) == op_at_line(current_origin); };
    if (note.pass == pass_ && std::any_of(note.readers.begin(), note.readers.end(), is_this_op)) begin_repetition(time);
    if (std::exchange(note.pass, pass_) != pass_) {
      note.readers = {current_origin, Origin()};
    } else if (note.readers[1].op == nullptr) {
      note.readers[1] = current_origin;
    }
  }

  void begin_repetition(Time time) noexcept {
    history_.repetitions.add(time);
    ++repetitions_since_backward_;
    ++pass_;
  }

  std::mutex mutex_;
  ProgramHistory history_;
  std::uint64_t pass_ = 1;  ///< Each backward() and each repetition begins a new one.
  std::size_t repetitions_since_backward_ = 0;
  std::map<OpAtLine, std::size_t> backward_calls_;
  std::unordered_map<const Storage*, Note> notes_;
};

ActivityObserver& activity() {
  static auto* const observer = new ActivityObserver;
  return *observer;
}

}  // namespace

LaunchObserver& activity_observer() { return activity(); }
void note_marked_step() { activity().on_mark(); }

ProgramHistory program_history() { return activity().history(); }
BlockHistory history_of(const Storage& storage) { return activity().history_of(storage); }

}  // namespace tare::detail
