#include <cublas_v2.h>

#include <tare/memory/cuda.hpp>

#include "base/internal/fail.hpp"
#include "kernels/src/cuda/libraries.hpp"
#include "kernels/src/cuda/session.hpp"
#include "kernels/src/gpu/blas.hpp"
#include "memory/internal/caching_allocator.hpp"
#include "memory/internal/devices.hpp"

namespace tare::detail::cublas {
namespace {

void check(cublasStatus_t status, const char* call) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  cudaGetLastError();
  fail("{} failed: {}; if the GPU is nearly full, free some of it", call, cublasGetStatusString(status));
}

struct Library {
  using Handle = cublasHandle_t;
  static bool try_create(Handle* handle) { return cublasCreate(handle) == CUBLAS_STATUS_SUCCESS; }
  static void create(Handle* handle) { check(cublasCreate(handle), "cublasCreate"); }
  static void bind(Handle handle, cudaStream_t stream) { check(cublasSetStream(handle, stream), "cublasSetStream"); }
};

/// cuBLAS suggests 32 MiB for recent GPUs and 4 MiB for others, and works with 16 KiB. Only a large product gains from
/// the first.
Allocation workspace_for(const Matmul& product, CachingAllocator& allocator, int stream) {
  const bool large = static_cast<double>(product.m) * product.n * product.k > 0x1p30;
  for (const std::size_t bytes : {32_MiB, 4_MiB}) {
    if (bytes > 4_MiB && !large) continue;
    if (const auto allocation = allocator.allocate_if_easy(bytes, stream)) return *allocation;
  }
  return allocator.allocate(16_KiB, stream);
}

}  // namespace

void multiply(Device device, const Matmul& product) {
  CachingAllocator& allocator = caching_allocator_of(device);
  const Workspace workspace(allocator, workspace_for(product, allocator, current_stream_id(device)));
  const Session<Library> session(device);
  // After binding the stream, which resets the workspace.
  check(cublasSetWorkspace(session.handle(), workspace.data(), workspace.bytes()), "cublasSetWorkspace");

  const gpu::BlasProduct call = gpu::as_column_major(product);
  const auto op = [](const gpu::BlasProduct::Factor& factor) { return factor.transposed ? CUBLAS_OP_T : CUBLAS_OP_N; };
  const cudaDataType type = by_precision(product.dtype, CUDA_R_32F, CUDA_R_64F, CUDA_R_16F, CUDA_R_16BF);
  const cublasComputeType_t single = cuda::allow_tf32() ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
  // Half factors go to the tensor cores, which sum in float32. The math mode keeps partial sums in that too.
  const cublasComputeType_t compute =
      by_precision(product.dtype, single, CUBLAS_COMPUTE_64F, CUBLAS_COMPUTE_32F, CUBLAS_COMPUTE_32F);
  check(cublasSetMathMode(session.handle(), CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION), "cublasSetMathMode");
  const Factor alpha(1);
  const Factor beta(call.beta);
  if (call.batch == 1) {
    return check(
        cublasGemmEx_64(session.handle(), op(call.a), op(call.b), call.m, call.n, call.k, alpha.as(product.dtype),
                        call.a.data, type, call.a.leading, call.b.data, type, call.b.leading, beta.as(product.dtype),
                        call.c, type, call.c_leading, compute, CUBLAS_GEMM_DEFAULT),
        "cublasGemmEx");
  }
  check(cublasGemmStridedBatchedEx_64(session.handle(), op(call.a), op(call.b), call.m, call.n, call.k,
                                      alpha.as(product.dtype), call.a.data, type, call.a.leading, call.a.stride,
                                      call.b.data, type, call.b.leading, call.b.stride, beta.as(product.dtype), call.c,
                                      type, call.c_leading, call.c_stride, call.batch, compute, CUBLAS_GEMM_DEFAULT),
        "cublasGemmStridedBatchedEx");
}

}  // namespace tare::detail::cublas
