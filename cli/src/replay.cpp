#include "cli/src/replay.hpp"

#include <ostream>
#include <unordered_map>

#include "cli/src/trace.hpp"
#include "memory/src/caching_allocator.hpp"
#include "memory/src/fail.hpp"
#include "memory/src/simulated_driver.hpp"
#include "memory/src/summary.hpp"

namespace tare::detail {
namespace {

class Replayer {
 public:
  explicit Replayer(const TraceHeader& header)
      : allocator_(kSim, std::make_unique<SimulatedDriver>(0, SimulatedDriver::Backing::None)) {
    allocator_.set_capacity(header.capacity);
    allocator_.set_settings(AllocatorSettings::parse(header.settings));
    allocator_.set_memory_fraction(header.memory_fraction);
  }

  ~Replayer() {
    for (const auto& [id, allocation] : allocations_) allocator_.free(allocation);
  }

  /// Whether the event was an alloc that ran out of memory.
  bool runs_out_at(const TraceEvent& event) {
    switch (event.op) {
      case TraceEvent::Op::Alloc: return !allocate(event);
      case TraceEvent::Op::Free: free(event.id); break;
      case TraceEvent::Op::RecordStream: allocator_.record_stream(find(event.id), event.stream); break;
      case TraceEvent::Op::EmptyCache: allocator_.empty_cache(); break;
      case TraceEvent::Op::Synchronize:
        for (int stream = 0; stream < kMaxStreams; ++stream) allocator_.synchronize(stream);
    }
    return false;
  }

  const Allocator& allocator() const { return allocator_; }

 private:
  bool allocate(const TraceEvent& event) {
    Allocation& allocation = allocations_[event.id];
    if (allocation.block != nullptr) fail("id {} is allocated twice; give each alloc its own id", event.id);
    try {
      allocation = allocator_.allocate(event.bytes, event.stream);
      return true;
    } catch (const OutOfMemoryError&) {
      return false;
    }
  }

  void free(std::uint64_t id) {
    const Allocation allocation = find(id);
    allocator_.free(allocation);
    if (allocation.block != nullptr) allocations_.erase(id);
  }

  const Allocation& find(std::uint64_t id) const {
    const auto found = allocations_.find(id);
    if (found == allocations_.end()) fail("id {} was never allocated, or was freed already", id);
    return found->second;
  }

  CachingAllocator allocator_;
  /// A failed or empty alloc stays here as an empty Allocation, on which later events do nothing.
  std::unordered_map<std::uint64_t, Allocation> allocations_;
};

std::string csv_row(std::size_t event, bool ran_out, const memory::Stats& stats) {
  return fmt::format("{},{:d},{},{},{},{},{},{},{},{},{}\n", event, ran_out, stats.allocated.current,
                     stats.reserved.current, stats.requested.current, stats.active.current,
                     stats.inactive_split.current, stats.segments.current, stats.device_allocs, stats.device_frees,
                     stats.alloc_retries);
}

void replay(TraceReader& trace, ReplayOutput output, std::ostream& out) {
  Replayer replayer(trace.header());
  const Allocator& allocator = replayer.allocator();
  if (output == ReplayOutput::Csv) {
    out << "event,oom,allocated,reserved,requested,active,inactive_split,segments,device_allocs,device_frees,"
           "alloc_retries\n";
  }
  std::size_t events = 0;
  std::string first_failure;
  for (; const auto event = trace.next(); ++events) {
    const bool ran_out = replayer.runs_out_at(*event);
    if (output == ReplayOutput::Csv) out << csv_row(events, ran_out, allocator.stats());
    if (ran_out && first_failure.empty()) {
      first_failure = fmt::format("first out of memory: event {} ({}) asked for {}\n", events, trace.where(),
                                  memory::format_bytes(event->bytes));
    }
  }
  if (output == ReplayOutput::Summary) {
    out << format_summary(fmt::format("{} events", events), allocator.stats(), allocator.capacity()) << first_failure;
  }
}

}  // namespace

void replay(const std::string& path, ReplayOutput output, std::ostream& out) {
  TraceReader trace(path);
  try {
    replay(trace, output, out);
  } catch (const Error& error) {
    fail("{}: {}", trace.where(), error.what());
  }
}

}  // namespace tare::detail
