#include "memory/src/allocator.hpp"

#include <array>

#include <fmt/core.h>

#include <tare/memory/bytes.hpp>

#include "memory/src/op_scope.hpp"

namespace tare {

const char* memory::to_string(Use use) {
  constexpr std::array<const char*, kUses> kNames = {"tensors",   "activations", "optimizer state",
                                                     "gradients", "parameters",  "workspaces"};
  return kNames.at(static_cast<std::size_t>(use));
}

namespace detail {

std::string Failure::describe() const {
  using memory::format_bytes;
  const auto [requested, capacity, allocated, reserved] = figures;
  const std::string request =
      fmt::format("out of memory on {}: {} asked for {}\n", device.str(),
                  origin.op != nullptr ? to_string(origin) : "an allocation", format_bytes(requested));
  if (!refusal.empty()) {
    return request + fmt::format("{}; tare has {} in use and {} cached", refusal, format_bytes(allocated),
                                 format_bytes(reserved - allocated));
  }
  if (reserved > capacity) {
    return request + fmt::format("capacity {} is below the {} that live tensors already reserve",
                                 format_bytes(capacity), format_bytes(reserved));
  }
  return request + fmt::format("capacity {} = {} in use + {} cached in pieces that cannot serve it + {} not reserved",
                               format_bytes(capacity), format_bytes(allocated), format_bytes(reserved - allocated),
                               format_bytes(capacity - reserved));
}

bool Allocator::might_make_room() const { return listener_ != nullptr && listener_->might_make_room(); }

bool Allocator::ask_for_room(std::unique_lock<std::mutex>& lock, const Shortage& shortage) {
  if (!might_make_room()) return false;
  // The failed attempt emptied the cache, which a replay of the trace would not otherwise know.
  report({.op = MemoryEvent::Op::EmptyCache});
  lock.unlock();
  const bool made_room = listener_->make_room(*this, shortage);
  lock.lock();
  return made_room;
}

[[gnu::noinline]] void Allocator::run_out(std::unique_lock<std::mutex>& lock, std::size_t bytes, int stream,
                                          std::size_t capacity, const std::string& refusal) {
  ++ledger_.ooms;
  report({.op = MemoryEvent::Op::Alloc, .stream = static_cast<std::uint8_t>(stream), .failed = true, .bytes = bytes});
  const Failure failure{device_,
                        {bytes, capacity, ledger_.allocated.current, ledger_.reserved.current},
                        current_origin,
                        refusal,
                        requests_.around_failure(current_origin, bytes)};
  lock.unlock();
  if (listener_ != nullptr) throw listener_->on_failure(failure);
  throw OutOfMemoryError(failure.describe(), device_, failure.figures);
}

}  // namespace detail
}  // namespace tare
