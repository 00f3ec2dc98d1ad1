#if __has_include(<catch2/catch_session.hpp>)
#include <catch2/catch_session.hpp>
#else
#define CATCH_CONFIG_RUNNER
#include <catch2/catch.hpp>
#endif

#include <cstdio>
#include <cstdlib>
#include <vector>

#include <tare/memory/cuda.hpp>

#include "tests/support/emulated_gpu.hpp"
#include "tests/support/support.hpp"

namespace {

const char* chosen_device() { return std::getenv("TARE_TEST_DEVICE"); }

}  // namespace

std::vector<tare::Device> test_devices(bool with_cpu) {
  if (chosen_device() != nullptr) return {chosen_device()};
  std::vector<tare::Device> devices = {tare::kSim, {tare::kSim, 2}};
  if (with_cpu) devices.emplace_back(tare::kCPU);
  if (tare::cuda::is_available()) devices.emplace_back(tare::kCUDA);
  return devices;
}

Output run_command(const std::string& command, const std::map<std::string, std::string>& environment) {
  const TemporaryFile output;
#ifdef _WIN32
  std::string line = "echo off && ";  // cmd.exe would drop a quote that comes first.
  for (const auto& [name, value] : environment) line += "set \"" + name + "=" + value + "\" && ";
  line += command;
#else
  std::string line;
  for (const auto& [name, value] : environment)
    line.append("export ").append(name).append("=").append(in_quotes(value)).append("; ");
  line += "(" + command + ")";
#endif
  const int status = std::system((line + " >" + in_quotes(output.path) + " 2>&1").c_str());
  std::string text = read_file(output.path);
  std::erase(text, '\r');
  return {status, text};
}

int main(int argc, char** argv) {
  if (chosen_device() != nullptr && tare::Device(chosen_device()).is_cuda() && !tare::cuda::is_available()) {
    std::puts("skipped: there is no GPU, or tare was built without CUDA");
    return 77;
  }
  emulation::install({tare::kSim, 2});
  return Catch::Session().run(argc, argv);
}
