#include <algorithm>
#include <array>
#include <ostream>
#include <string_view>

#include <tare/memory/device.hpp>

#include "base/internal/fail.hpp"
#include "base/internal/text.hpp"
#include "memory/internal/devices.hpp"

namespace tare {
namespace {

constexpr std::array<std::string_view, 4> kTypeNames = {"cpu", "sim", "cuda", "meta"};

std::string_view name_of(DeviceType type) { return kTypeNames.at(static_cast<std::size_t>(type)); }

Device parse_device(const std::string& name) {
  const std::string text = detail::lower_case_without_spaces(name);
  const std::size_t colon = text.find(':');
  const auto* type = std::find(kTypeNames.begin(), kTypeNames.end(), text.substr(0, colon));
  const auto index = colon == std::string::npos ? 0 : detail::parse_number<int>(text.substr(colon + 1));
  if (type == kTypeNames.end() || !index) {
    detail::fail("'{}' is not a device; use cpu, sim, cuda or meta, with an index if needed, as in sim:1", name);
  }
  return {static_cast<DeviceType>(type - kTypeNames.begin()), *index};
}

}  // namespace

Device::Device(DeviceType type, int index) : type_(type), index_(static_cast<std::uint8_t>(index)) {
  const int last = type == kCPU ? 0 : kMaxPerType - 1;
  if (index < 0 || index > last) {
    detail::fail("there is no device {}:{}; use an index from 0 to {}", name_of(type), index, last);
  }
}

Device::Device(const std::string& name) : Device(parse_device(name)) {}

std::string Device::str() const { return is_cpu() ? "cpu" : fmt::format("{}:{}", name_of(type_), index()); }

Device default_device() { return detail::device_at(detail::thread_state().default_device_slot); }

DefaultDeviceGuard::DefaultDeviceGuard(Device device)
    : guard_([device](detail::ThreadState& state) { state.default_device_slot = detail::slot_of(device); }) {}

std::string to_string(Device device) { return device.str(); }

std::ostream& operator<<(std::ostream& out, Device device) { return out << device.str(); }

}  // namespace tare
