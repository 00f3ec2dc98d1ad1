#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>

#include <tare/base/state_guard.hpp>

namespace tare {

enum class DeviceType : std::uint8_t { CPU, Sim, CUDA, Meta };

inline constexpr DeviceType kCPU = DeviceType::CPU;
/// A simulated GPU: the caching allocator over a set capacity, computing with the CPU's kernels.
inline constexpr DeviceType kSim = DeviceType::Sim;
inline constexpr DeviceType kCUDA = DeviceType::CUDA;
/// As sim, but with no data and no arithmetic, so that a job of any size can be rehearsed.
inline constexpr DeviceType kMeta = DeviceType::Meta;

class Device {
 public:
  static constexpr int kMaxPerType = 16;

  constexpr Device(DeviceType type = kCPU) : type_(type) {}
  Device(DeviceType type, int index);
  /// "cpu", "sim", "sim:1", "meta" or "cuda:0".
  Device(const std::string& name);
  Device(const char* name) : Device(std::string(name)) {}
  /// An index alone is no device: write Device(kCUDA, 0).
  explicit Device(int index) = delete;

  constexpr DeviceType type() const { return type_; }
  constexpr int index() const { return index_; }
  constexpr bool is_cpu() const { return type_ == kCPU; }
  constexpr bool is_sim() const { return type_ == kSim; }
  constexpr bool is_cuda() const { return type_ == kCUDA; }
  constexpr bool is_meta() const { return type_ == kMeta; }
  std::string str() const;

  friend constexpr bool operator==(const Device&, const Device&) = default;

 private:
  DeviceType type_;
  std::uint8_t index_ = 0;
};

/// Where this thread's factories and new modules put their tensors when given no device: at first, the cpu.
Device default_device();

/// Sets that until the end of the scope.
class DefaultDeviceGuard {
 public:
  [[nodiscard]] explicit DefaultDeviceGuard(Device device);

 private:
  detail::StateGuard guard_;
};

std::string to_string(Device device);
std::ostream& operator<<(std::ostream& out, Device device);

}  // namespace tare
