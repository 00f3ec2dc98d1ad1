// Freeing is noexcept, so it must not need the heap. This is a program of its own because it replaces operator new.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <vector>

#include <tare/core.hpp>

namespace {

std::size_t heap_requests = 0;

std::size_t heap_requests_of_freeing(tare::Device device) {
  std::mt19937 random(1);
  const tare::Stream other = tare::new_stream(tare::kSim);
  std::vector<tare::Tensor> tensors;
  for (int i = 0; i < 600; ++i) {
    tensors.push_back(tare::empty(static_cast<std::int64_t>(1 + random() % (i % 8 == 0 ? 1 << 20 : 1 << 12)), device));
    if (i % 5 == 0 && !device.is_cpu()) tensors.back().record_stream(other);
  }
  std::shuffle(tensors.begin(), tensors.end(), random);
  const std::size_t before = heap_requests;
  tensors.clear();
  return heap_requests - before;
}

}  // namespace

void* operator new(std::size_t bytes) {
  ++heap_requests;
  return std::malloc(bytes);
}
void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept { return operator new(bytes); }
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*bytes*/) noexcept { std::free(memory); }

int main() {
  std::size_t requests = heap_requests_of_freeing(tare::kCPU) + heap_requests_of_freeing(tare::kSim);
  tare::memory::empty_cache();
  tare::memory::set_allocator_settings(tare::kSim, "expandable_segments:True");
  requests += heap_requests_of_freeing(tare::kSim);
  std::printf("%zu of %zu requests to the heap came from freeing\n", requests, heap_requests);
  return requests == 0 && heap_requests > 0 ? 0 : 1;
}
