// Putting kernels on the tape, and the holds that graphs take on their results.
#include <algorithm>

#include "tensor/src/tape/value.hpp"

namespace tare::detail::tape {
namespace {

/// A running total in a loop with no backward() would keep all that ever went into it. So once this much load has come
/// after the start of its chain, a value starts anew as a source. No one source counts for over half.
constexpr std::size_t kMostLoad = 64_MiB;
constexpr std::size_t kStepLoad = 2_KiB;
/// A value becomes a waypoint after this many steps that nothing saved, as along a residual stream, or with this many
/// readers.
constexpr int kLongestUnsaved = 4;
constexpr std::size_t kMostReaders = 8;
constexpr double kProductsPerByte = 3;
constexpr double kLaunchCost = 2000;

bool is_blank(const Storage& storage) { return storage.birth() >= taping_since && !storage.is_written; }

void restart_if_old(const Array& array) {
  Value* const value = array.defined() ? array.storage().value.load() : nullptr;
  if (value != nullptr && value->maker && state().load - value->maker->since > kMostLoad) value->yield();
}

bool can_tape(Work work, Operands operands) {
  const Device device = (*std::find_if(operands.begin(), operands.end(), std::mem_fn(&Array::defined)))->device();
  if (taping_since == kNever || !grad_enabled || current_streams[device] != 0) return false;
  for (const Array* operand : operands) restart_if_old(*operand);
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (!operands[i]->defined()) continue;
    const Storage& storage = operands[i]->storage();
    const Value* const value = storage.value;
    const bool is_made = value != nullptr && value->maker;
    // The user's own memory may change unseen, and a write to a source leaves it one.
    if (storage.is_borrowed() || (operands[i]->device() != device && operands[i]->dim() > 0)) return false;
    if (i < work.outputs && !is_made && !is_blank(storage)) return false;
  }
  return true;
}

std::shared_ptr<Value> value_in(const Array& array) {
  if (Value* const value = array.storage().value) return value->shared_from_this();
  auto source = std::make_shared<Value>(array.device());
  source->move_in(array.storage());
  if (array.storage().use() != memory::Use::Parameter)
    state().load += std::min(array.storage().allocation().bytes, kMostLoad / 2);
  return source;
}

void note_reader(Value& value, Step& reader) {
  value.readers.push_back(&reader);
  reader.since = std::min(reader.since, value.maker->since);
  if (value.is_at_hand()) return;
  value.is_waypoint = value.maker->unsaved_depth >= kLongestUnsaved || value.readers.size() >= kMostReaders;
  if (value.is_waypoint) return value.keep();
  reader.unsaved_depth = std::max(reader.unsaved_depth, value.maker->unsaved_depth + 1);
}

std::shared_ptr<Step> make_step(Work work, Operands operands, Kernel kernel) {
  auto step = std::make_shared<Step>();
  step->kernel = std::move(kernel);
  step->cost = kLaunchCost + static_cast<double>(work.products) / kProductsPerByte;
  step->layouts.reserve(operands.size());
  for (const Array* operand : operands) {
    const bool is_output = step->layouts.size() < work.outputs;
    step->layouts.push_back(operand->with_storage({}));
    std::shared_ptr<Value>& input = step->inputs.emplace_back();
    if (!operand->defined()) continue;
    step->cost += static_cast<double>(std::min(operand->nbytes(), operand->storage().allocation().bytes));
    if (is_output && is_blank(operand->storage())) continue;
    input = value_in(*operand);
    input->last_read = state().clock;
    if (input->maker) note_reader(*input, *step);
  }
  step->since = std::min(step->since, state().load += kStepLoad);
  step->time = state().now = state().clock += step->cost;
  return step;
}

}  // namespace

Entry::Entry(Work work, Operands operands, Kernel kernel) {
  const Lock lock;
  for (const Array* operand : operands) before_read(*operand);
  // Until the end these are locals, so that an exception releases them under the lock.
  const std::shared_ptr<Step> step = can_tape(work, operands) ? make_step(work, operands, std::move(kernel)) : nullptr;
  decltype(results_) results;
  for (const Array* output : operands.first(work.outputs)) {
    before_write(*output);
    if (!step) continue;
    const auto value = std::make_shared<Value>(output->device());
    value->maker = step;
    step->outputs.push_back(value.get());
    step->output_bytes.push_back(output->defined() ? output->storage().allocation().bytes : 0);
    if (output->defined()) results.emplace_back(value, &output->storage());
  }
  results_ = std::move(results);
}

Entry::~Entry() {
  if (results_.empty()) return;
  const Lock lock;
  for (const auto& [value, storage] : std::exchange(results_, {})) {
    // Another thread may have been writing to another part of it.
    if (std::uncaught_exceptions() == exceptions_ && storage->value == nullptr) value->move_in(*storage);
  }
}

void before_read(const Array& array) {
  if (!is_in_use() || !array.defined()) return;
  const Lock lock;
  if (Value* const value = array.storage().value) value->is_shared = !value->is_private();
}

void before_write(const Array& array) {
  if (!is_in_use() || !array.defined()) return;
  const Lock lock;
  if (Value* const value = array.storage().value) value->yield();
  array.storage().is_written = true;
}

bool Hold::take(Array& array) {
  const Lock lock;
  Value* const value = array.storage().value;
  if (value == nullptr || !value->maker || current_streams[array.device()] != 0) return false;
  value->holds.push_back(this);
  value_ = value->shared_from_this();
  array_ = &array;
  time_ = state().clock;
  return true;
}

Hold::~Hold() {
  const Lock lock;
  if (!value_) return;
  std::erase(value_->holds, this);
  if (value_->home != nullptr && !value_->is_at_hand()) value_->move_out();
  value_.reset();
}

Array Hold::get() const {
  const Lock lock;
  state().now = time_;
  return value_ && !value_->is_at_hand() ? array_->with_storage(recompute(*value_)) : *array_;
}

bool Hold::was_overwritten() const {
  const Lock lock;
  return !value_ && array_->storage().version() != version_;
}

void cut() {
  if (!is_in_use()) return;
  const Lock lock;
  std::vector<std::shared_ptr<Value>> unsaved;
  for (Value* value : state().housed) {
    if (!value->is_at_hand() && value->thread == std::this_thread::get_id())
      unsaved.push_back(value->shared_from_this());
  }
  for (const auto& value : unsaved) value->move_out();
}

}  // namespace tare::detail::tape
