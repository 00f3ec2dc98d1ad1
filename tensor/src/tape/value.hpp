// What the tape is made of. All of it is read and changed under one lock.
#pragma once

#include <mutex>
#include <thread>
#include <vector>

#include "tensor/src/tape/tape.hpp"

namespace tare::detail {

namespace tape {

/// One run of a kernel. It owns what it read, and is owned by what it wrote.
struct Step {
  ~Step();

  Kernel kernel;
  std::vector<Array> layouts;                  ///< The operands, without their storages.
  std::vector<std::shared_ptr<Value>> inputs;  ///< What each held before; null if nothing.
  std::vector<Value*> outputs;                 ///< Null once dead.
  std::vector<std::size_t> output_bytes;
  Origin origin = current_origin;
  double cost = 0;               ///< Estimated, in the time that moving one byte takes.
  double time = 0;               ///< The sum of all costs up to it, which is the tape's only clock.
  std::size_t since = SIZE_MAX;  ///< The least load at which it or a step before it ran.
  int unsaved_depth = 1;         ///< The most steps in a row, up to it, whose results nothing keeps.
  bool is_owed = false;          ///< Whether a dropped value needs it to run again.
  std::uint64_t visit = 0;
};

struct State {
  std::recursive_mutex mutex;
  std::vector<Value*> housed;  ///< The values that have a home.
  std::vector<std::shared_ptr<Value>> to_release;
  bool is_releasing = false;
  double clock = 0;
  double now = 0;        ///< The clock, or in a backward what it was when the running node was made.
  std::size_t load = 0;  ///< Roughly the bytes that all steps so far would keep alive.
  std::uint64_t visits = 0;
  std::uint64_t drops = 0;
  std::uint64_t plan = 0;  ///< Numbers the running recomputation; 0 if there is none.
  bool is_compacting = false;
};
State& state();

class Lock : std::lock_guard<std::recursive_mutex> {
 public:
  Lock() : lock_guard(state().mutex) {}
};

/// The storage, as a list of bytes.
Array bytes_of(Ref<Storage> storage, Device device);
/// Runs the steps that lead to a value that is not at hand.
Ref<Storage> recompute(Value& wanted);

void drop(Value& value);

using Values = std::vector<std::shared_ptr<Value>>;
std::vector<Allocation> blocks_of(const Values& values);
/// Makes room on the default stream by moving values too. `offered` are all that can be dropped, the best first.
bool compact(Allocator& allocator, std::size_t bytes, Values offered);

}  // namespace tape

/// What a storage held between two writes. Either a step made it, or it is a source. A source keeps its storage alive,
/// and so does a waypoint: a value that no graph need have saved, but that spares a long recomputation.
struct Value : std::enable_shared_from_this<Value> {
  explicit Value(Device where) : device(where) { ++tape::users; }
  ~Value();

  /// A storage that only the user holds does not count, since another thread might be freeing it.
  bool is_at_hand() const { return kept || (home != nullptr && !holds.empty()); }
  bool is_dropped() const { return home == nullptr && (is_waypoint || !holds.empty()); }
  bool is_only_ours() const { return is_at_hand() && home->owners() == holds.size() + (kept ? 1 : 0); }
  /// Whether only this thread has used it, on the default stream, so that nothing can be reading it now.
  bool is_private() const { return !is_shared && thread == std::this_thread::get_id() && current_streams[device] == 0; }
  /// When a graph last saved it, or a step read it.
  double last_need() const;

  /// Those that allocate change nothing if that fails.
  void move_in(Storage& storage);
  void move_out() noexcept;
  void keep() noexcept;
  /// Lets the storage go. A source is copied to the host first.
  void let_go();
  /// Leaves the storage to whoever is about to write to it.
  void yield();

  const Device device;
  const std::thread::id thread = std::this_thread::get_id();
  bool is_shared = false;
  std::shared_ptr<tape::Step> maker;
  bool is_waypoint = false;
  Ref<Storage> kept;
  Storage* home = nullptr;
  std::vector<tape::Hold*> holds;
  std::vector<tape::Step*> readers;  ///< Not listed for a source.
  double last_read = 0;
  double known_cost = 0;
  std::uint64_t trusted_until = 0;  ///< The count of drops at which that cost is out of date.
  std::uint64_t plan = 0;           ///< The recomputation that is about to read it.

 private:
  void copy_to_host();
  void lend(const Ref<Storage>& storage) const;

  std::shared_ptr<Value> self_;  ///< Its home's share in it, unless it keeps its home.
  std::size_t place_ = 0;        ///< In State::housed.
};

}  // namespace tare::detail
