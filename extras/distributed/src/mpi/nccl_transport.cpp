// NCCL works on a stream of its own, so that a bucket travels while the backward goes on computing.
#include <nccl.h>

#include "base/internal/fail.hpp"
#include "extras/distributed/src/mpi/transports.hpp"
#include "memory/internal/cuda_runtime.hpp"

namespace tare::detail {
namespace {

void check_nccl(ncclResult_t status, const char* call) {
  if (status != ncclSuccess) fail("{} failed: {}; NCCL_DEBUG=WARN shows the reason", call, ncclGetErrorString(status));
}

ncclDataType_t nccl_type_of(Dtype dtype) {
  switch (dtype) {
    case kBool:
    case kUInt8: return ncclUint8;
    case kInt32: return ncclInt32;
    case kInt64: return ncclInt64;
    case kFloat16: return ncclFloat16;
    case kBFloat16: return ncclBfloat16;
    case kFloat32: return ncclFloat32;
    case kFloat64: return ncclFloat64;
  }
  fail_dtype(dtype);
}

class NcclTransport final : public Transport {
 public:
  NcclTransport(MPI_Comm ranks, Device device) : stream_(new_stream(device)) {
    int rank = 0;
    int size = 0;
    MPI_Comm_rank(ranks, &rank);
    MPI_Comm_size(ranks, &size);
    ncclUniqueId id{};
    if (rank == 0) check_nccl(ncclGetUniqueId(&id), "ncclGetUniqueId");
    check_mpi(MPI_Bcast(&id, sizeof(id), MPI_BYTE, 0, ranks), "MPI_Bcast");
    const DeviceScope scope(device.index());
    check_nccl(ncclCommInitRank(&gpus_, size, id, rank), "ncclCommInitRank");
  }
  NcclTransport(const NcclTransport&) = delete;
  NcclTransport& operator=(const NcclTransport&) = delete;
  ~NcclTransport() override { ncclCommDestroy(gpus_); }

  void start_reduce(const Array& array, distributed::ReduceOp op) override {
    using enum distributed::ReduceOp;
    const ncclRedOp_t reduction = op == Sum ? ncclSum : op == Product ? ncclProd : op == Min ? ncclMin : ncclMax;
    const DeviceScope scope(stream_.device().index());
    check_nccl(ncclAllReduce(array.data(), array.data(), array.numel(), nccl_type_of(array.dtype()), reduction, gpus_,
                             after_queued_work()),
               "ncclAllReduce");
  }

  void start_broadcast(const Array& array, int root) override {
    const DeviceScope scope(stream_.device().index());
    check_nccl(ncclBroadcast(array.data(), array.data(), array.nbytes(), ncclUint8, root, gpus_, after_queued_work()),
               "ncclBroadcast");
  }

  /// Later kernels wait, but the host does not.
  void wait() override { current_stream(stream_.device()).wait_stream(stream_); }

 private:
  cudaStream_t after_queued_work() const {
    stream_.wait_stream(current_stream(stream_.device()));
    return native_stream(stream_.device().index(), stream_.id());
  }

  Stream stream_;
  ncclComm_t gpus_ = nullptr;
};

}  // namespace

std::unique_ptr<Transport> make_nccl_transport(MPI_Comm ranks, Device device) {
  return std::make_unique<NcclTransport>(ranks, device);
}

}  // namespace tare::detail
