// Leaks 1 MiB in each of ten steps, and then waits to be killed, unless it is given an argument.
#include <chrono>
#include <thread>

#include <tare/tare.hpp>

int main(int argc, char** /*argv*/) try {
  tare::Tensors kept;
  for (int step = 0; step < 10; ++step) {
    kept.push_back(tare::ones({512, 512}).to(tare::kSim).neg());
    tare::memory::mark_step();
    std::this_thread::sleep_for(std::chrono::milliseconds(40));
  }
  tare::memory::mark_step("waiting");
  if (argc == 1) std::this_thread::sleep_for(std::chrono::minutes(2));
  return 0;
} catch (const std::exception&) {
  return 1;
}
