// Times data parallel training of one workload, with one thread for each rank.
// usage: mpirun -n RANKS ranks NAME SCALE SECONDS [split]
// The ranks share a batch of SCALE times the usual. It prints the median microseconds per step, and the bytes of Adam's
// state.
#include <cstdio>

#include <tare/distributed.hpp>
#include <tare/inspect/explain.hpp>

#include "workloads.hpp"

namespace {

struct Parameters : tare::nn::Module {
  explicit Parameters(const tare::Tensors& tensors) {
    for (std::size_t i = 0; i < tensors.size(); ++i) add_parameter(std::to_string(i), tensors[i]);
  }
};

}  // namespace

int main(int argc, char** argv) {
  using namespace timing;
  const std::vector<std::string> args(argv + 1, argv + argc);
  if (args.size() < 3 || !kWorkloads.contains(args[0]))
    return std::fputs("usage: ranks NAME SCALE SECONDS [split]\n", stderr), 2;
  const tare::distributed::World world(tare::kCPU);
  tare::set_num_threads(1);
  Source source(tare::kCPU);
  if (args.size() > 3) source.prepare = [&](const tare::optim::Optimizer& optimizer) { split_state(optimizer, world); };
  const Step step = kWorkloads.at(args[0])(source, std::stoll(args[1]) / world.size());
  std::optional<tare::distributed::DataParallel> parallel;
  if (world.size() > 1)
    parallel.emplace(Parameters(source.parameters), world,
                     tare::distributed::DataParallelOptions{.gradient_as_bucket_view = true});

  // All ranks must take as many steps, so rank 0's clock decides.
  run(step);
  const Tensor steps = tare::tensor(std::stod(args[2]) * 1e6 / median_time(step, 0));
  world.broadcast(steps);
  std::vector<double> times(steps.item<std::int64_t>() + 1);
  for (double& time : times) time = median_time(step, 0);
  std::sort(times.begin(), times.end());
  const std::size_t state = tare::memory::explain(tare::kCPU).bytes_of(tare::memory::Use::OptimizerState);
  if (world.rank() == 0) std::printf("%s %.1f %zu\n", args[0].c_str(), times[times.size() / 2], state);
}
