// Where every device's allocator reports to: it notes the large requests, explains failures, and feeds the recordings.
#include <cstdlib>
#include <exception>
#include <filesystem>

#include <tare/inspect/attach.hpp>
#include <tare/inspect/recording.hpp>

#include "extras/inspect/internal/recording.hpp"
#include "extras/inspect/src/advice.hpp"
#include "extras/inspect/src/copy_notes.hpp"
#include "extras/inspect/src/print.hpp"

namespace tare {
namespace detail {
namespace {

using Recordings = std::vector<std::shared_ptr<Recording>>;

class Inspector final : public Listener {
 public:
  Inspector() { want_events_from(RequestLog::kSmallest); }

  void on_event(Device device, const MemoryEvent& event) noexcept override {
    if (event.op == MemoryEvent::Op::Alloc) note_request(device, event);
    for_each_recording([&](Recording& recording) { recording.add(device, event); });
  }

  void on_storage(Device device) noexcept override {
    for_each_recording([&](Recording& recording) { recording.note_peak(device); });
  }

  std::optional<OutOfMemoryError> on_failure(const Failure& failure) override {
    std::shared_ptr<memory::Explanation> explanation;
    try {
      explanation = std::make_shared<memory::Explanation>(memory::explain(failure.device));
    } catch (const std::exception&) {
      // The host may be too full for a census. The failure itself must still be told.
      return std::nullopt;
    }
    diagnose(*explanation, failure, requests_before(failure));
    const std::string summary = failure.describe() + "\n" + describe_uses(*explanation);
    for_each_recording([&](Recording& recording) { recording.note_failure(*explanation, summary); });
    return OutOfMemoryError(summary + describe_holders(*explanation), failure.device, failure.figures, explanation);
  }

  /// A recording that finds the host full goes without the event.
  template <class Visit>
  void for_each_recording(const Visit& visit) noexcept {
    if (!wants_event(kAllEvents)) return;
    try {
      const auto all = recordings();
      for (const auto& recording : *all) visit(*recording);
    } catch (const std::exception&) {
      return;
    }
  }

  template <class Change>
  void change_recordings(const Change& change) {
    const std::lock_guard lock(mutex_);
    auto changed = std::make_shared<Recordings>(*recordings_);
    change(*changed);
    want_events_from(changed->empty() ? RequestLog::kSmallest : kAllEvents);
    recordings_ = std::move(changed);
  }

 private:
  void note_request(Device device, const MemoryEvent& event) noexcept {
    try {
      const std::lock_guard lock(mutex_);
      requests_.at(slot_of(device)).add(current_origin, event.bytes, !event.failed);
    } catch (const std::bad_alloc&) {
      return;  // The advice can do without this request.
    }
  }

  RequestHistory requests_before(const Failure& failure) {
    const std::lock_guard lock(mutex_);
    return requests_.at(slot_of(failure.device)).around_failure(failure.origin, failure.figures.requested);
  }

  std::shared_ptr<const Recordings> recordings() {
    const std::lock_guard lock(mutex_);
    return recordings_;
  }

  std::mutex mutex_;
  std::array<RequestLog, kDeviceSlots> requests_;
  std::shared_ptr<const Recordings> recordings_ = std::make_shared<Recordings>();
};

Inspector& inspector() {
  static auto* const one = new Inspector;
  return *one;
}

/// No destructor runs after an uncaught exception, or for a local after exit().
void save_when_the_program_ends() {
  static constexpr auto kSaveAll = [] {
    inspector().for_each_recording([](const Recording& recording) { recording.save_or_complain(); });
  };
  static const std::terminate_handler previous = [] {
    std::atexit(kSaveAll);
    return std::set_terminate([] {
      kSaveAll();
      previous();
    });
  }();
}

}  // namespace

extern "C" bool tare_attach_inspector() {
  static const bool is_attached = [] {
    device_listeners.add(inspector());
    launch_observers.add(copy_observer());
    const char* path = std::getenv("TARE_TRACE");
    if (path != nullptr && *path != 0) Recording::start(1'000'000, path, /*only_if_used=*/true);
    return true;
  }();
  return is_attached;
}

std::shared_ptr<Recording> Recording::start(std::size_t max_events, const std::string& path, bool only_if_used) {
  // The program may change its directory meanwhile.
  auto recording =
      std::make_shared<Recording>(max_events, path.empty() ? "" : std::filesystem::absolute(path), only_if_used);
  if (!path.empty()) save_when_the_program_ends();
  const CensusLock lock;
  recording->add_present_state(lock);
  inspector().change_recordings([&](Recordings& all) { all.push_back(recording); });
  return recording;
}

void Recording::stop() {
  inspector().change_recordings(
      [&](Recordings& all) { std::erase_if(all, [&](const auto& one) { return one.get() == this; }); });
}

}  // namespace detail

void memory::mark_step(const std::string& name) {
  detail::inspector().for_each_recording([&](detail::Recording& recording) { recording.add_mark(name); });
}

}  // namespace tare
