// Each thread has a stack of frames, one for each of its guards, and the top one holds the state that is in force.
// A guard that ends in order pops its frame. Any other only marks its frame, since the stack may be another thread's.
// That thread then drops the marked frames, and applies the changes of the others afresh.
#include "base/internal/thread_state.hpp"

#include <mutex>
#include <optional>
#include <set>
#include <utility>

#include "base/internal/op_scope.hpp"

namespace tare::detail {

struct StateFrame {
  StateGuard::Change change;
  std::optional<bool> grad_enabled;  ///< Empty if the guard leaves the grad mode alone.
  bool is_users = false;             ///< Whether the user's code made the guard, and not the library's.
  std::atomic<bool> has_ended{false};
  ThreadState state;
  StateFrame* outer = nullptr;
  std::shared_ptr<StateFrame> self;  ///< Keeps the frame alive while it is on a stack.

  ThreadState applied_to(ThreadState result) const {
    if (change) change(result);
    result.grad_enabled = grad_enabled.value_or(result.grad_enabled);
    return result;
  }
};

namespace {

constinit thread_local StateFrame* top_frame = nullptr;

void set_top(StateFrame* frame) {
  top_frame = frame;
  state_cache.state = frame != nullptr ? &frame->state : nullptr;
}

/// Returns the stack's share of the frame, which may be the last.
std::shared_ptr<StateFrame> pop_frame() {
  std::shared_ptr<StateFrame> frame = std::move(top_frame->self);
  set_top(frame->outer);
  return frame;
}

/// Lists a thread for as long as it runs, and empties its stack when it ends.
struct ListedThread {
  struct List {
    std::mutex mutex;
    std::set<const ListedThread*> threads;
  };
  static List& list() {
    static auto* const all = new List;
    return *all;
  }
  /// Null before the thread has a state, and after its thread-local variables have been destroyed.
  static constinit inline thread_local ListedThread* current = nullptr;

  ListedThread() {
    const std::lock_guard lock(list().mutex);
    list().threads.insert(this);
    current = this;
  }
  ~ListedThread() {
    while (top_frame != nullptr) pop_frame();
    state_cache = {};
    current = nullptr;
    const std::lock_guard lock(list().mutex);
    list().threads.erase(this);
  }

  const std::uint64_t number = this_thread_number();
  std::atomic<bool> has_gradients_off{false};
};

void publish_grad_mode() {
  if (ListedThread::current == nullptr) return;
  ListedThread::current->has_gradients_off.store(!top_frame->state.grad_enabled, std::memory_order_relaxed);
}

std::shared_ptr<StateFrame> push_frame(const ThreadState& before, StateGuard::Change change,
                                       std::optional<bool> grad_enabled) {
  auto frame = std::make_shared<StateFrame>();
  frame->change = std::move(change);
  frame->grad_enabled = grad_enabled;
  frame->state = frame->applied_to(before);
  frame->outer = top_frame;
  frame->self = frame;
  set_top(frame.get());
  return frame;
}

}  // namespace

void rebuild_thread_state() {
  static thread_local const ListedThread listed;
  // The bottom frame belongs to no guard. It holds what set_grad_enabled() does outside all of them.
  if (top_frame == nullptr) push_frame({}, nullptr, true);
  const std::uint64_t endings = stray_endings.load(std::memory_order_acquire);

  std::vector<StateFrame*> frames;
  for (StateFrame* frame = top_frame; frame != nullptr; frame = frame->outer) frames.push_back(frame);
  // A frame may own the user's hooks, so the ended ones are destroyed only when the stack is whole again.
  std::vector<std::shared_ptr<StateFrame>> ended;
  ended.reserve(frames.size());
  set_top(frames.back());
  for (auto next = frames.rbegin() + 1; next != frames.rend(); ++next) {
    StateFrame& frame = **next;
    if (frame.has_ended) {
      ended.push_back(std::move(frame.self));
      continue;
    }
    if (!ended.empty()) frame.state = frame.applied_to(top_frame->state);
    frame.outer = top_frame;
    set_top(&frame);
  }
  state_cache.stray_endings = endings;
  if (!ended.empty() && running_call == 0) publish_grad_mode();
}

void set_grad_enabled(bool enabled) {
  thread_state();
  StateFrame* frame = top_frame;
  for (; !frame->grad_enabled.has_value(); frame = frame->outer) frame->state.grad_enabled = enabled;
  frame->grad_enabled = frame->state.grad_enabled = enabled;
  if (running_call == 0) publish_grad_mode();
}

std::vector<std::uint64_t> threads_without_gradients() {
  const std::lock_guard lock(ListedThread::list().mutex);
  std::vector<std::uint64_t> numbers;
  for (const ListedThread* thread : ListedThread::list().threads) {
    if (thread->has_gradients_off) numbers.push_back(thread->number);
  }
  return numbers;
}

StateGuard::StateGuard(Change change) : frame_(push_frame(thread_state(), std::move(change), std::nullopt)) {}

StateGuard::StateGuard(GradMode mode) : frame_(push_frame(thread_state(), nullptr, mode.is_enabled)) {
  // The library's own guards are all inside ops.
  frame_->is_users = running_call == 0;
  if (frame_->is_users) publish_grad_mode();
}

StateGuard::StateGuard(const ThreadState& captured) {
  Change restore = [captured](ThreadState& state) { state = captured; };
  const bool grad_enabled = captured.grad_enabled;
  frame_ = push_frame(thread_state(), std::move(restore), grad_enabled);
}

StateGuard::~StateGuard() {
  if (frame_.get() == top_frame) {
    pop_frame();
    if (frame_->is_users) publish_grad_mode();
  } else {
    frame_->has_ended = true;
    ++stray_endings;
  }
}

}  // namespace tare::detail
