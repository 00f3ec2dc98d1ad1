#pragma once

namespace tare {

/// How many threads the CPU kernels may use, for the whole process. It starts as OMP_NUM_THREADS, or the
/// number of processors, and within a container's CPU limit.
void set_num_threads(int count);
int get_num_threads();

}  // namespace tare
