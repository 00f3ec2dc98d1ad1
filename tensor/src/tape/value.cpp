#include "tensor/src/tape/value.hpp"

#include <algorithm>

#include "memory/src/scoped.hpp"
#include "tensor/src/copy.hpp"

namespace tare::detail {

tape::State& tape::state() {
  static auto* const one = new State;
  return *one;
}

Array tape::bytes_of(Ref<Storage> storage, Device device) {
  const auto count = static_cast<std::int64_t>(storage->allocation().bytes);
  return {std::move(storage), count, kUInt8, device};
}

std::vector<Allocation> tape::blocks_of(const Values& values) {
  std::vector<Allocation> blocks;
  blocks.reserve(values.size());
  for (const auto& value : values) blocks.push_back(value->home->allocation());
  return blocks;
}

// A step releases those before it, to any depth. So their values queue up here and are released by one loop.
tape::Step::~Step() {
  Values& queue = state().to_release;
  for (std::shared_ptr<Value>& input : inputs) {
    if (!input) continue;
    std::erase(input->readers, this);
    queue.push_back(std::move(input));
  }
  if (std::exchange(state().is_releasing, true)) return;
  while (!queue.empty()) {
    const std::shared_ptr<Value> last = std::move(queue.back());
    queue.pop_back();
  }
  state().is_releasing = false;
}

Value::~Value() {
  if (home != nullptr) move_out();
  if (maker) std::replace(maker->outputs.begin(), maker->outputs.end(), this, static_cast<Value*>(nullptr));
  --tape::users;
}

double Value::last_need() const {
  double last = holds.empty() ? last_read : 0;
  for (const tape::Hold* hold : holds) last = std::max(last, hold->time_);
  return last;
}

void Value::lend(const Ref<Storage>& storage) const {
  for (const tape::Hold* hold : holds) replace_tracked(*hold->array_, hold->array_->with_storage(storage));
}

void Value::move_in(Storage& storage) {
  tape::state().housed.push_back(this);
  place_ = tape::state().housed.size() - 1;
  home = &storage;
  self_ = shared_from_this();
  if (!maker || is_waypoint) keep();
  storage.value = this;
  lend(Ref<Storage>::share(&storage));
}

void Value::keep() noexcept {
  kept = Ref<Storage>::share(home);
  home->is_kept_by_tape = true;
  self_.reset();
}

void Value::move_out() noexcept {
  std::vector<Value*>& housed = tape::state().housed;
  housed[place_] = housed.back();
  housed[place_]->place_ = place_;
  housed.pop_back();
  home->is_kept_by_tape = false;
  std::exchange(home, nullptr)->value = nullptr;
  kept = {};
  const std::shared_ptr<Value> last_owner = std::move(self_);
}

void Value::copy_to_host() {
  const Scoped untaped(tape::taping_since, tape::kNever);
  const Array bytes = tape::bytes_of(kept, device);
  const Array copy = device.is_meta() ? Array() : compute::convert(bytes, kUInt8, kCPU);
  auto step = std::make_shared<tape::Step>();
  step->kernel = [copy](std::span<const Array> operands) {
    if (copy.defined()) compute::copy_into(operands[0], copy);
  };
  step->layouts = {bytes.with_storage({})};
  step->inputs = {nullptr};
  step->outputs = {this};
  step->output_bytes = {bytes.nbytes()};
  step->cost = 2 * static_cast<double>(bytes.nbytes());
  maker = std::move(step);
  tape::state().load += bytes.nbytes();
}

void Value::let_go() {
  const auto nothing = Ref<Storage>::adopt(new Storage(nullptr, 0));
  if (!maker) copy_to_host();
  move_out();
  lend(nothing);
}

void Value::yield() {
  const std::shared_ptr<Value> alive = shared_from_this();
  if (!maker) copy_to_host();
  is_waypoint = false;
  for (tape::Hold* hold : std::exchange(holds, {})) {
    hold->version_ = home->version();
    hold->value_.reset();
  }
  move_out();
}

void Storage::leave_tape() noexcept {
  const tape::Lock lock;
  if (Value* const held = value) held->move_out();
}

}  // namespace tare::detail
