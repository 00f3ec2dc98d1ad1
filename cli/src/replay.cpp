#include "cli/src/replay.hpp"

#include <ostream>
#include <unordered_map>

#include "inspect/src/history.hpp"
#include "memory/src/caching_allocator.hpp"
#include "memory/src/fail.hpp"
#include "memory/src/simulated_driver.hpp"
#include "memory/src/summary.hpp"

namespace tare::detail {
namespace {

using Op = MemoryEvent::Op;

class Replayer {
 public:
  explicit Replayer(const Trace& trace, Listener* listener = nullptr)
      : trace_(trace),
        allocator_(kSim, std::make_unique<SimulatedDriver>(0, SimulatedDriver::Backing::None), listener) {
    const Timeline& timeline = trace.timeline;
    allocator_.set_capacity(timeline.capacity);
    allocator_.set_settings(AllocatorSettings::parse(timeline.settings));
    allocator_.set_memory_fraction(timeline.memory_fraction);
  }

  ~Replayer() {
    for (const auto& [id, allocation] : allocations_) allocator_.free(allocation);
  }

  /// Whether the event was an alloc that ran out of memory.
  bool runs_out_at(std::size_t number) try {
    const MemoryEvent& event = trace_.timeline.events[number];
    switch (event.op) {
      case Op::Alloc: return !allocate(event);
      case Op::Free: free(event.id); break;
      case Op::RecordStream: allocator_.record_stream(find(event.id), event.stream); break;
      case Op::EmptyCache: allocator_.empty_cache(); break;
      case Op::Synchronize:
        for (int stream = 0; stream < kMaxStreams; ++stream) {
          if (event.stream == stream || event.stream == MemoryEvent::kAllStreams) allocator_.synchronize(stream);
        }
        break;
      default: break;
    }
    return false;
  } catch (const Error& error) {
    fail("{}: {}", trace_.where(number), error.what());
  }

  const Allocator& allocator() const { return allocator_; }

 private:
  bool allocate(const MemoryEvent& event) {
    Allocation& allocation = allocations_[event.id];
    if (allocation.block != nullptr) fail("id {} is allocated twice; give each alloc its own id", event.id);
    try {
      allocation = allocator_.allocate(event.bytes, event.stream);
    } catch (const OutOfMemoryError&) {
      return false;
    }
    // What failed in the recorded run has no free.
    if (event.failed) free(event.id);
    return true;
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

  const Trace& trace_;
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

}  // namespace

void replay(const Trace& trace, ReplayOutput output, std::ostream& out) {
  Replayer replayer(trace);
  const Allocator& allocator = replayer.allocator();
  if (output == ReplayOutput::Csv) {
    out << "event,oom,allocated,reserved,requested,active,inactive_split,segments,device_allocs,device_frees,"
           "alloc_retries\n";
  }
  const std::vector<MemoryEvent>& events = trace.timeline.events;
  std::string first_failure;
  for (std::size_t i = 0; i < events.size(); ++i) {
    const bool ran_out = replayer.runs_out_at(i);
    if (output == ReplayOutput::Csv) out << csv_row(i, ran_out, allocator.stats());
    if (ran_out && first_failure.empty()) {
      first_failure = fmt::format("first out of memory: event {} ({}) asked for {}\n", i, trace.where(i),
                                  memory::format_bytes(events[i].bytes));
    }
  }
  if (output == ReplayOutput::Summary) {
    out << format_summary(fmt::format("{} events", events.size()), allocator.stats(), allocator.capacity())
        << first_failure;
  }
}

Timeline placed_timeline(Trace trace) {
  if (trace.timeline.is_placed) return std::move(trace.timeline);
  struct Recorder final : Listener {
    Recorder() { wants_events_ = true; }
    void on_event(Device /*device*/, const MemoryEvent& event) noexcept override {
      MemoryEvent plain = event;
      plain.use = memory::Use::Tensor;
      history.add({plain, {}});
    }
    History history{SIZE_MAX};
  } recorder;
  Replayer replayer(trace, &recorder);
  for (std::size_t i = 0; i < trace.timeline.events.size(); ++i) {
    replayer.runs_out_at(i);
    const MemoryEvent& event = trace.timeline.events[i];
    if (event.op == Op::Mark) recorder.history.add_mark(trace.timeline.texts[event.text]);
  }
  Timeline placed = recorder.history.timeline({});
  placed.capacity = trace.timeline.capacity;
  placed.settings = trace.timeline.settings;
  return placed;
}

}  // namespace tare::detail
