// Where every device's allocator reports to: it makes room, explains failures, and feeds the recordings.
#include <cstdlib>
#include <exception>
#include <filesystem>

#include <tare/inspect/recording.hpp>

#include "inspect/src/advice.hpp"
#include "inspect/src/print.hpp"
#include "inspect/src/recording.hpp"

namespace tare {
namespace detail {
namespace {

using Recordings = std::vector<std::shared_ptr<Recording>>;

class Inspector final : public Listener {
 public:
  void on_event(Device device, const MemoryEvent& event) noexcept override {
    for_each_recording([&](Recording& recording) { recording.add(device, event); });
  }

  void on_storage(Device device) noexcept override {
    for_each_recording([&](Recording& recording) { recording.note_peak(device); });
  }

  bool might_make_room() const override { return tape::is_in_use(); }
  bool make_room(Allocator& allocator, const Shortage& shortage) override {
    return tape::make_room(allocator, shortage);
  }

  OutOfMemoryError on_failure(const Failure& failure) override {
    std::shared_ptr<memory::Explanation> explanation;
    try {
      explanation = std::make_shared<memory::Explanation>(memory::explain(failure.device));
    } catch (const std::exception&) {
      // The host may be too full for a census. The failure itself must still be told.
      return Listener::on_failure(failure);
    }
    diagnose(*explanation, failure);
    const std::string summary = failure.describe() + "\n" + describe_uses(*explanation);
    for_each_recording([&](Recording& recording) { recording.note_failure(*explanation, summary); });
    return {summary + describe_holders(*explanation), failure.device, failure.figures, explanation};
  }

  /// A recording that finds the host full goes without the event.
  template <class Visit>
  void for_each_recording(const Visit& visit) noexcept {
    if (!wants_events()) return;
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
    wants_events_ = !changed->empty();
    recordings_ = std::move(changed);
  }

 private:
  std::shared_ptr<const Recordings> recordings() {
    const std::lock_guard lock(mutex_);
    return recordings_;
  }

  std::mutex mutex_;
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

[[maybe_unused]] const bool kTracesFromEnvironment = [] {
  const char* path = std::getenv("TARE_TRACE");
  if (path != nullptr && *path != 0) Recording::start(1'000'000, path, /*only_if_used=*/true);
  return path != nullptr;
}();

}  // namespace

Listener& device_listener() { return inspector(); }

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
