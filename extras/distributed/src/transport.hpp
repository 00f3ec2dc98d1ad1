// What MPI and NCCL do for tare.
#pragma once

#include <array>
#include <vector>

#include <tare/distributed.hpp>

#include "tensor/internal/array.hpp"

namespace tare::detail {

/// Moves the data of dense arrays. An array must stay alive, and untouched, from its start until wait() has returned.
class Transport {
 public:
  virtual ~Transport() = default;

  /// The op is never Average.
  virtual void start_reduce(const Array& array, distributed::ReduceOp op) = 0;
  virtual void start_broadcast(const Array& array, int root) = 0;
  /// Lets what has been started move on, without waiting.
  virtual void progress() {}
  virtual void wait() = 0;
};

/// The processes of a job.
class Job {
 public:
  using Label = std::array<char, 256>;

  virtual ~Job() = default;
  /// Every rank's label. This has a channel of its own, so no mismatch of the ranks' data can make it hang.
  virtual std::vector<Label> exchange(const Label& own) = 0;
  virtual Transport& transport_for(Device device) = 0;
  /// Gives back what it holds of MPI's, once all ranks have agreed to end.
  virtual void close() = 0;
  /// Prints the reason with the rank, and ends all ranks with an error.
  [[noreturn]] virtual void abort(const std::string& reason) = 0;
  /// The same, but only once the program has had its chance to print the exception that is on its way.
  virtual void abort_at_exit() = 0;
};

}  // namespace tare::detail
