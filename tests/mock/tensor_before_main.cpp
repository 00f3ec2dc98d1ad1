// A tensor at namespace scope launches a kernel before main(). This program has tare's real launcher over the mock
// runtime, and refuses a kernel that nvcc's code has not registered yet, as CUDA does.
#include <set>

#include <tare/core.hpp>

#include "tests/mock/mock.hpp"

namespace {

std::set<const void*>& registered() {
  static std::set<const void*> kernels;
  return kernels;
}

const tare::Tensor kOnes = tare::ones(3, tare::kCUDA);

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier, readability-*)
extern "C" void __cudaRegisterFunction(void**, const char* kernel, char*, const char*, int, uint3*, uint3*, dim3*,
                                       dim3*, int*) {
  registered().insert(kernel);
}

cudaError_t cudaLaunchKernel(const void* kernel, dim3, dim3, void**, std::size_t, cudaStream_t) {
  if (!registered().contains(kernel)) return cudaErrorInvalidDeviceFunction;
  return ++mock::record.kernels, cudaSuccess;
}
// NOLINTEND(bugprone-reserved-identifier, readability-*)

int main() { return mock::record.kernels == 1 ? 0 : 1; }
