#pragma once

#include <cstddef>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>

#include <tare/base/error.hpp>
#include <tare/memory/device.hpp>

namespace tare {

namespace memory {
struct Explanation;
}

/// A request did not fit. The program can go on, and the exception keeps no tensor alive.
class OutOfMemoryError : public Error {
 public:
  /// The device at the moment of failure, in bytes.
  struct Figures {
    std::size_t requested = 0;
    std::size_t capacity = 0;
    std::size_t allocated = 0;
    std::size_t reserved = 0;
  };

  OutOfMemoryError(const std::string& message, Device device, const Figures& figures,
                   std::shared_ptr<const memory::Explanation> explanation = nullptr)
      : Error(message), device_(device), figures_(figures), explanation_(std::move(explanation)) {}

  Device device() const { return device_; }
  const Figures& figures() const { return figures_; }
  /// Who held the memory at that moment, as what() tells it. It is empty if a kernel's scratch space or pinned memory
  /// ran out, since they count on no device.
  /// It is a template only so that the core can be built without <tare/inspect/explain.hpp>, which defines the type.
  template <class Explanation = memory::Explanation>
  const Explanation& explanation() const {
    static const Explanation nothing{};
    return explanation_ ? *explanation_ : nothing;
  }

 private:
  Device device_;
  Figures figures_;
  std::shared_ptr<const memory::Explanation> explanation_;
};

}  // namespace tare
