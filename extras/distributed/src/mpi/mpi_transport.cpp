#include <algorithm>
#include <map>

#include "base/internal/fail.hpp"
#include "extras/distributed/src/mpi/transports.hpp"
#include "kernels/internal/functors.hpp"

namespace tare::detail {
namespace {

using distributed::ReduceOp;

/// MPI has no half types, and its minimum and maximum may drop a NaN. So tare gives it reductions of its own.
template <class T, class Functor>
void combine(void* from, void* into, int* count, MPI_Datatype* /*type*/) {  // NOLINT(readability-non-const-parameter)
  using Number = BoolAsByte<Arithmetic<T>>;
  for (int i = 0, end = *count; i < end; ++i)
    as<T>(into)[i] =
        static_cast<T>(Functor::call(static_cast<Number>(as<T>(from)[i]), static_cast<Number>(as<T>(into)[i])));
}

class MpiTransport final : public Transport {
 public:
  explicit MpiTransport(MPI_Comm ranks) : ranks_(ranks) {}

  void start_reduce(const Array& array, ReduceOp op) override {
    in_pieces(array, [&](void* data, int count, MPI_Datatype type, MPI_Request* request) {
      check_mpi(MPI_Iallreduce(MPI_IN_PLACE, data, count, type, reduction(array.dtype(), op), ranks_, request),
                "MPI_Iallreduce");
    });
  }

  void start_broadcast(const Array& array, int root) override {
    in_pieces(array, [&](void* data, int count, MPI_Datatype type, MPI_Request* request) {
      check_mpi(MPI_Ibcast(data, count, type, root, ranks_, request), "MPI_Ibcast");
    });
  }

  void progress() override {
    int is_done = 0;
    check_mpi(MPI_Testall(static_cast<int>(requests_.size()), requests_.data(), &is_done, MPI_STATUSES_IGNORE),
              "MPI_Testall");
  }

  void wait() override {
    check_mpi(MPI_Waitall(static_cast<int>(requests_.size()), requests_.data(), MPI_STATUSES_IGNORE), "MPI_Waitall");
    requests_.clear();
  }

 private:
  /// MPI counts in an int, and takes as much room again for what it reduces.
  void in_pieces(const Array& array, const auto& start) {
    constexpr std::int64_t kMostElements = 1 << 23;
    const std::size_t size = element_size(array.dtype());
    MPI_Datatype type = size == 1 ? MPI_UINT8_T : size == 2 ? MPI_UINT16_T : size == 4 ? MPI_UINT32_T : MPI_UINT64_T;
    for (std::int64_t first = 0; first < array.numel(); first += kMostElements) {
      if (first > 0) wait();
      const auto count = static_cast<int>(std::min(kMostElements, array.numel() - first));
      start(as<char>(array.data()) + first * size, count, type, &requests_.emplace_back(MPI_REQUEST_NULL));
    }
  }

  static MPI_Op reduction(Dtype dtype, ReduceOp op) {
    static std::map<std::pair<Dtype, ReduceOp>, MPI_Op> made;
    if (const auto found = made.find({dtype, op}); found != made.end()) return found->second;
    MPI_User_function* function = nullptr;
    with_type(dtype, [&]<class T>(T) {
      function = op == ReduceOp::Sum       ? combine<T, fn::Add>
                 : op == ReduceOp::Product ? combine<T, fn::Mul>
                 : op == ReduceOp::Min     ? combine<T, fn::Minimum>
                                           : combine<T, fn::Maximum>;
    });
    MPI_Op result = MPI_OP_NULL;
    check_mpi(MPI_Op_create(function, /*commute=*/1, &result), "MPI_Op_create");
    return made[{dtype, op}] = result;
  }

  MPI_Comm ranks_;
  std::vector<MPI_Request> requests_;
};

}  // namespace

void check_mpi(int status, const char* call) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  fail("{} failed: {}; look for an error of another rank's, or of the network", call, text.data());
}

std::unique_ptr<Transport> make_mpi_transport(MPI_Comm ranks) { return std::make_unique<MpiTransport>(ranks); }

}  // namespace tare::detail
