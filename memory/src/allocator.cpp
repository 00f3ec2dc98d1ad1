#include "memory/src/allocator.hpp"

#include <fmt/core.h>

#include <tare/memory/bytes.hpp>

#include "memory/src/op_scope.hpp"

namespace tare::detail {

void Allocator::run_out(std::unique_lock<std::mutex>& lock, std::size_t bytes, std::size_t capacity,
                        const std::string& refusal) {
  ++ledger_.ooms;
  const OutOfMemoryError::Figures figures{bytes, capacity, ledger_.allocated.current, ledger_.reserved.current};
  lock.unlock();

  using memory::format_bytes;
  std::string message =
      fmt::format("out of memory on {}: {} asked for {}\n", device_.str(),
                  current_origin.op != nullptr ? to_string(current_origin) : "an allocation", format_bytes(bytes));
  if (!refusal.empty()) {
    message += fmt::format("{}; tare has {} in use and {} cached", refusal, format_bytes(figures.allocated),
                           format_bytes(figures.reserved - figures.allocated));
  } else if (figures.reserved > capacity) {
    message += fmt::format("capacity {} is below the {} that live tensors already reserve", format_bytes(capacity),
                           format_bytes(figures.reserved));
  } else {
    message +=
        fmt::format("capacity {} = {} in use + {} cached in pieces that cannot serve it + {} not reserved",
                    format_bytes(capacity), format_bytes(figures.allocated),
                    format_bytes(figures.reserved - figures.allocated), format_bytes(capacity - figures.reserved));
  }
  message += "\nif memory grows step by step, keep results with .detach() or .item(); if not, use smaller tensors";
  throw OutOfMemoryError(message, device_, figures);
}

}  // namespace tare::detail
