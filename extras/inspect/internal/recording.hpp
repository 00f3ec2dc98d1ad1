#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "extras/inspect/internal/history.hpp"
#include "tensor/internal/tracked.hpp"

namespace tare::detail {

/// The histories of all devices. It is thread-safe, and takes no other lock while it holds its own.
class Recording {
 public:
  /// Records until stop(). If there is a path, the trace is also written when memory first runs out, and by
  /// exit() and std::terminate. With `only_if_used`, a program that makes no tensor leaves the file alone.
  static std::shared_ptr<Recording> start(std::size_t max_events, const std::string& path = "",
                                          bool only_if_used = false);
  void stop();

  Recording(std::size_t max_events, std::string path, bool only_if_used)
      : max_events_(max_events), path_(std::move(path)), only_if_used_(only_if_used) {}

  /// First the device that a reader most likely wants: one that ran out, or else the fullest GPU.
  std::vector<Timeline> timelines() const;
  void save() const;
  void save_or_complain() const noexcept;

  void add_present_state(const CensusLock& lock);
  void add(Device device, const MemoryEvent& event);
  void add_mark(const std::string& name);
  void note_peak(Device device);
  void note_failure(const memory::Explanation& explanation, const std::string& summary);

 private:
  struct Track {
    Device device;
    History history;
    /// A census at every new peak would take quadratic time. So each event earns some, and a census spends them.
    std::size_t objects_surveyed = 0;
    std::size_t failed_capacity = 0;
  };

  Track& track_of(Device device);

  std::size_t max_events_;
  std::string path_;
  bool only_if_used_;
  mutable std::mutex mutex_;
  std::map<std::size_t, Track> tracks_;
  bool has_failed_ = false;
};

}  // namespace tare::detail
