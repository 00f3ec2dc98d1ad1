// These calls belong to NVIDIA's driver. They are looked up at run time, so that a program starts without one.
#include "memory/src/cuda/virtual_memory.hpp"

#include <cuda.h>

#include "base/internal/fail.hpp"
#include "memory/internal/cuda_runtime.hpp"

#define TARE_DRIVER_CALL(name, ...) call_driver<decltype(name)>(#name, __VA_ARGS__)

namespace tare::detail {
namespace {

/// Returns false if the GPU is out of memory, and throws for any other error.
template <class Function, class... Arguments>
bool call_driver(const char* name, Arguments... arguments) {
  void* function = nullptr;
#if CUDART_VERSION >= 12050
  check(cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault, nullptr), name);
#else
  check(cudaGetDriverEntryPoint(name, &function, cudaEnableDefault, nullptr), name);
#endif
  const CUresult status = function ? reinterpret_cast<Function*>(function)(arguments...) : CUDA_ERROR_NOT_FOUND;
  if (status != CUDA_SUCCESS && status != CUDA_ERROR_OUT_OF_MEMORY)
    fail("{} failed with the driver's error {}; try without expandable_segments", name, static_cast<int>(status));
  return status == CUDA_SUCCESS;
}

}  // namespace

bool has_virtual_memory(int device) {
  const DeviceScope scope(device);
  int is_supported = 0;
  TARE_DRIVER_CALL(cuDeviceGetAttribute, &is_supported, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED,
                   device);
  return is_supported != 0;
}

VirtualRange VirtualRange::reserve(int device, std::size_t size, std::size_t page) {
  const DeviceScope scope(device);
  CUdeviceptr start = 0;
  if (!TARE_DRIVER_CALL(cuMemAddressReserve, &start, size, 0, 0, 0))
    fail("cuda:{} has no addresses left for an expandable segment; use fewer streams, or another setting", device);
  return {device, reinterpret_cast<void*>(start), size, page};  // NOLINT(performance-no-int-to-ptr)
}

// Only a whole allocation can be unmapped, so each page is one.
bool VirtualRange::map(std::size_t offset, std::size_t bytes) const {
  const DeviceScope scope(device);
  CUmemAllocationProp kind{};
  kind.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  kind.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  kind.location.id = device;
  const CUdeviceptr first = reinterpret_cast<CUdeviceptr>(start) + offset;
  std::size_t mapped = 0;
  for (CUmemGenericAllocationHandle memory = 0; mapped < bytes; mapped += page) {
    if (!TARE_DRIVER_CALL(cuMemCreate, &memory, page, &kind, 0)) break;
    const bool is_mapped = TARE_DRIVER_CALL(cuMemMap, first + mapped, page, 0, memory, 0);
    TARE_DRIVER_CALL(cuMemRelease, memory);  // The memory now lives for as long as it is mapped.
    if (!is_mapped) break;
  }
  const CUmemAccessDesc access{kind.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  if (mapped == bytes && TARE_DRIVER_CALL(cuMemSetAccess, first, bytes, &access, 1)) return true;
  if (mapped > 0) unmap(offset, mapped);
  return false;
}

void VirtualRange::unmap(std::size_t offset, std::size_t bytes) const {
  const DeviceScope scope(device);
  // Unlike cudaFree, cuMemUnmap need not wait for the kernels that may still be using the pages.
  check(cudaDeviceSynchronize(), "cudaDeviceSynchronize");
  for (std::size_t done = 0; done < bytes; done += page)
    TARE_DRIVER_CALL(cuMemUnmap, reinterpret_cast<CUdeviceptr>(start) + offset + done, page);
}

void VirtualRange::release() const {
  const DeviceScope scope(device);
  TARE_DRIVER_CALL(cuMemAddressFree, reinterpret_cast<CUdeviceptr>(start), size);
}

}  // namespace tare::detail
