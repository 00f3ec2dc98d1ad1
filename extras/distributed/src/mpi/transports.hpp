#pragma once

#include <memory>

#include <mpi.h>

#include "extras/distributed/src/transport.hpp"

namespace tare::detail {

void check_mpi(int status, const char* call);

/// For memory on the host, which sim's is too.
std::unique_ptr<Transport> make_mpi_transport(MPI_Comm ranks);
/// All ranks must make it at once. It is defined only in a build with NCCL.
std::unique_ptr<Transport> make_nccl_transport(MPI_Comm ranks, Device device);

}  // namespace tare::detail
