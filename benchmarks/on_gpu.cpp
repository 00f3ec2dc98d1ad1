// The nine workloads on one device, for the report of scripts/check-gpu. It builds against tare and against libtorch.
// usage: on_gpu DEVICE SECONDS   prints each one's first loss, and its microseconds per step in each precision
//        on_gpu DEVICE figures   prints each one's memory on sim and on the device (tare only)
#include <cstdio>

#ifdef USE_LIBTORCH
#include <ATen/autocast_mode.h>
#endif

#include "workloads.hpp"

namespace {

using namespace timing;

#ifdef USE_LIBTORCH
/// PyTorch's default lets convolutions use TF32, but not products.
void allow_tf32(bool allowed) { at::globalContext().setAllowTF32CuDNN(allowed); }

Tensor under_autocast(const Step& forward) {
  at::autocast::set_autocast_enabled(at::kCUDA, true);
  Tensor result = forward();
  at::autocast::set_autocast_enabled(at::kCUDA, false);
  at::autocast::clear_cache();
  return result;
}
#else
void allow_tf32(bool allowed) { tare::cuda::set_allow_tf32(allowed); }

Tensor under_autocast(const Step& forward) {
  const tare::AutocastGuard autocast(tare::kFloat16);
  return forward();
}

void print_figures(const Models::mapped_type& make_step, tare::Device device) {
  namespace memory = tare::memory;
  memory::empty_cache(device);
  memory::reset_peak(device);
  Source source(device);
  const Step step = make_step(source, 1);
  run(step);
  run(step);
  std::printf(" %12zu %12zu %12zu", memory::allocated(device), memory::max_allocated(device), memory::reserved(device));
}
#endif

void print_times(const Models::mapped_type& make_step, lib::Device device, double seconds) {
  for (const std::string precision : {"float32", "tf32", "autocast"}) {
    allow_tf32(precision != "float32");
    Source source(device);
    if (precision == "autocast") source.run_forward = under_autocast;
    const Step step = make_step(source, 1);
    const float first_loss = run(step);
    if (precision == "float32") std::printf(" %.6f", first_loss);
    run(step);
    std::printf(" %.0f", median_time(step, seconds));
  }
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> args(argv + 1, argv + argc);
  if (args.size() != 2) return std::fputs("usage: on_gpu DEVICE SECONDS|figures\n", stderr), 2;
  int status = 0;
  for (const auto& [name, make_step] : kWorkloads) {
    std::printf("%-10s", name.c_str());
    try {
      if (args[1] != "figures") print_times(make_step, lib::Device(args[0]), std::stod(args[1]));
#ifndef USE_LIBTORCH
      if (args[1] == "figures") {
        print_figures(make_step, tare::kSim);
        print_figures(make_step, tare::Device(args[0]));
      }
#endif
    } catch (const std::exception& error) {
      std::fprintf(stderr, "%s: %s\n", name.c_str(), error.what());
      status = 1;
    }
    std::puts("");
    std::fflush(stdout);
  }
  return status;
}
