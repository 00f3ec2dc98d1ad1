#include <cublasLt.h>
#include <cublas_v2.h>

#include <tare/memory/cuda.hpp>

#include "base/internal/fail.hpp"
#include "kernels/src/cuda/libraries.hpp"
#include "kernels/src/cuda/session.hpp"
#include "kernels/src/gpu/blas.hpp"
#include "memory/internal/allocator.hpp"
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

/// cuBLAS suggests 32 MiB for recent GPUs and 4 MiB for others, and works with 16 KiB. A small product gains nothing
/// from those, and its 1 MiB fits the allocator's small pool. The size decides how a product is split, and so its last
/// bits, so less than the usual is the last resort.
Allocation workspace_for(const Matmul& product, Allocator& allocator, int stream) {
  const double products = static_cast<double>(product.m) * product.n * product.k;
  const std::size_t usual = products > 0x1p30 ? 32_MiB : products > 0x1p24 ? 4_MiB : 1_MiB;
  for (const std::size_t bytes : {32_MiB, 4_MiB, 1_MiB}) {
    if (bytes > usual) continue;
    if (const auto allocation = allocator.allocate_if_possible(bytes, stream)) return *allocation;
  }
  return allocator.allocate(16_KiB, stream);
}

cublasOperation_t op(const gpu::BlasProduct::Factor& factor) { return factor.transposed ? CUBLAS_OP_T : CUBLAS_OP_N; }
cudaDataType type_of(Dtype dtype) { return by_precision(dtype, CUDA_R_32F, CUDA_R_64F, CUDA_R_16F, CUDA_R_16BF); }

/// Half factors go to the tensor cores, which sum in float32.
cublasComputeType_t arithmetic_for(Dtype dtype) {
  const cublasComputeType_t single = cuda::allow_tf32() ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
  return by_precision(dtype, single, CUBLAS_COMPUTE_64F, CUBLAS_COMPUTE_32F, CUBLAS_COMPUTE_32F);
}

/// The largest power of two, up to 256, that divides both addresses.
std::uint32_t alignment_of(const void* one, const void* other = nullptr) {
  const std::uintptr_t bits = reinterpret_cast<std::uintptr_t>(one) | reinterpret_cast<std::uintptr_t>(other) | 256;
  return 1U << std::countr_zero(bits);
}

/// cuBLASLt adds the bias while it writes the product. A handle of cuBLAS serves it too.
bool multiply_with_bias(const Session<Library>& session, Dtype dtype, const gpu::BlasProduct& call,
                        const Workspace& workspace) {
  cublasLtMatmulDescOpaque_t job;
  check(cublasLtMatmulDescInit(&job, arithmetic_for(dtype), type_of(arithmetic_dtype(dtype))),
        "cublasLtMatmulDescInit");
  const auto set = [&](cublasLtMatmulDescAttributes_t name, auto value) {
    check(cublasLtMatmulDescSetAttribute(&job, name, &value, sizeof(value)), "cublasLtMatmulDescSetAttribute");
  };
  set(CUBLASLT_MATMUL_DESC_TRANSA, op(call.a));
  set(CUBLASLT_MATMUL_DESC_TRANSB, op(call.b));
  set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
  set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, call.bias);

  const auto layout = [&](bool transposed, std::int64_t rows, std::int64_t columns, std::int64_t leading) {
    if (transposed) std::swap(rows, columns);
    cublasLtMatrixLayoutOpaque_t matrix;
    check(cublasLtMatrixLayoutInit(&matrix, type_of(dtype), rows, columns, leading), "cublasLtMatrixLayoutInit");
    return matrix;
  };
  auto a = layout(call.a.transposed, call.m, call.k, call.a.leading);
  auto b = layout(call.b.transposed, call.k, call.n, call.b.leading);
  auto c = layout(false, call.m, call.n, call.c_leading);

  cublasLtMatmulPreferenceOpaque_t limits;
  check(cublasLtMatmulPreferenceInit(&limits), "cublasLtMatmulPreferenceInit");
  const auto limit = [&](cublasLtMatmulPreferenceAttributes_t name, auto value) {
    check(cublasLtMatmulPreferenceSetAttribute(&limits, name, &value, sizeof(value)), "setting a limit for cuBLASLt");
  };
  limit(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, std::uint64_t{workspace.bytes()});
  limit(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  limit(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment_of(call.a.data));
  limit(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment_of(call.b.data));
  limit(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment_of(call.c));
  limit(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment_of(call.c, call.bias));

  auto* const handle = reinterpret_cast<cublasLtHandle_t>(session.handle());
  cublasLtMatmulHeuristicResult_t best{};
  int found = 0;
  cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(handle, &job, &a, &b, &c, &c, &limits, 1, &best, &found);
  if (status == CUBLAS_STATUS_SUCCESS && found > 0) {
    status = cublasLtMatmul(handle, &job, Factor(1).as(dtype), call.a.data, &a, call.b.data, &b, Factor(0).as(dtype),
                            call.c, &c, call.c, &c, &best.algo, workspace.data(), workspace.bytes(), session.stream());
  }
  if (status != CUBLAS_STATUS_SUCCESS) cudaGetLastError();
  return status == CUBLAS_STATUS_SUCCESS && found > 0;
}

}  // namespace

bool multiply(Device device, const Matmul& product) {
  if (product.bias != nullptr && (product.batch > 1 || product.accumulate)) return false;
  Allocator& allocator = allocator_of(device);
  const Workspace workspace(allocator, workspace_for(product, allocator, current_stream_id(device)));
  const Session<Library> session(device);
  const gpu::BlasProduct call = gpu::as_column_major(product);
  if (call.bias != nullptr) return multiply_with_bias(session, product.dtype, call, workspace);

  // After binding the stream, which resets the workspace.
  check(cublasSetWorkspace(session.handle(), workspace.data(), workspace.bytes()), "cublasSetWorkspace");
  // This keeps the partial sums of half factors in float32.
  check(cublasSetMathMode(session.handle(), CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION), "cublasSetMathMode");
  const cudaDataType type = type_of(product.dtype);
  const cublasComputeType_t compute = arithmetic_for(product.dtype);
  const Factor alpha(1);
  const Factor beta(call.beta);
  if (call.batch == 1) {
    check(cublasGemmEx_64(session.handle(), op(call.a), op(call.b), call.m, call.n, call.k, alpha.as(product.dtype),
                          call.a.data, type, call.a.leading, call.b.data, type, call.b.leading, beta.as(product.dtype),
                          call.c, type, call.c_leading, compute, CUBLAS_GEMM_DEFAULT),
          "cublasGemmEx");
    return true;
  }
  check(cublasGemmStridedBatchedEx_64(session.handle(), op(call.a), op(call.b), call.m, call.n, call.k,
                                      alpha.as(product.dtype), call.a.data, type, call.a.leading, call.a.stride,
                                      call.b.data, type, call.b.leading, call.b.stride, beta.as(product.dtype), call.c,
                                      type, call.c_leading, call.c_stride, call.batch, compute, CUBLAS_GEMM_DEFAULT),
        "cublasGemmStridedBatchedEx");
  return true;
}

}  // namespace tare::detail::cublas
