#include <cub/device/device_radix_sort.cuh>

#include "kernels/src/cuda/launcher.cuh"

namespace tare::detail {

void sort_pairs(Device device, std::int64_t count, const std::int64_t* keys, const std::int64_t* values,
                std::int64_t* sorted_keys, std::int64_t* sorted_values) {
  const DeviceScope scope(device.index());
  std::size_t bytes = 0;
  const auto sort = [&](void* storage) {
    check(cub::DeviceRadixSort::SortPairs(storage, bytes, keys, sorted_keys, values, sorted_values, count, 0, 64,
                                          native_stream(device.index(), current_stream_id(device))),
          "CUB's sort");
  };
  sort(nullptr);  // This only sets `bytes`, to at least 1.
  sort(CudaLauncher(device).workspace(bytes).data());
}

}  // namespace tare::detail
