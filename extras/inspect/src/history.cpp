#include "extras/inspect/internal/history.hpp"

#include <algorithm>
#include <tuple>

namespace tare::detail {

using Op = MemoryEvent::Op;

void History::apply_to_start(const Entry& entry) {
  const MemoryEvent& event = entry.event;
  if (event.op == Op::Alloc && !event.failed) start_blocks_[event.id] = entry;
  if (event.op == Op::Free) start_blocks_.erase(event.id);
  if (event.op == Op::Reserve) start_segments_[event.segment].add(event.offset, event.size, entry);
  if (event.op == Op::Release) {
    start_segments_[event.segment].remove(event.offset, event.size);
    if (start_segments_[event.segment].by_begin().empty()) start_segments_.erase(event.segment);
  }
  if (event.op == Op::Mark) marks_.pop_front();
}

void History::add_to_start(const Entry& entry) {
  if (entry.event.op == Op::Alloc) peak_allocated_ = allocated_ += entry.event.size;
  apply_to_start(entry);
}

void History::add(const Entry& entry) {
  ring_.push_back(entry);
  if (entry.event.op == Op::Alloc) allocated_ += entry.event.size;
  if (entry.event.op == Op::Free) allocated_ -= std::min(allocated_, entry.event.size);
  peak_allocated_ = std::max(peak_allocated_, allocated_);
  if (ring_.size() <= limit_) return;
  apply_to_start(ring_.front());
  ring_.pop_front();
  ++dropped_;
}

void History::add_mark(const std::string& name) {
  marks_.push_back(name);
  add({{.op = Op::Mark}, {}});
}

Timeline History::timeline(const std::unordered_map<std::uint64_t, memory::Use>& live, const Timeline* replayed) const {
  Timeline result;
  result.dropped = dropped_;
  std::map<std::tuple<int, const void*, const void*, const void*, bool>, std::uint32_t> texts;
  std::unordered_map<std::uint64_t, std::size_t> allocs;  // Where each live block's event is.
  auto mark = marks_.begin();

  const auto append = [&](const Entry& entry) {
    MemoryEvent event = entry.event;
    if (event.op == Op::Alloc) {
      const Origin& origin = entry.origin;
      const auto [text, is_new] =
          texts.try_emplace({origin.site.line, origin.site.file, origin.op, origin.module, origin.backward});
      if (is_new && origin.op != nullptr) text->second = result.number_of(to_string(origin));
      if (!event.failed) allocs[event.id] = result.events.size();
      event.text = replayed != nullptr ? result.number_of(replayed->texts[event.text]) : text->second;
      event.id = result.allocations++;
    } else if (event.op == Op::Free || event.op == Op::RecordStream) {
      // Another thread may have made the block just as the recording began.
      const auto found = allocs.find(event.id);
      if (found == allocs.end()) return;
      MemoryEvent& alloc = result.events[found->second];
      if (event.op == Op::Free) {
        if (replayed == nullptr) alloc.use = event.use;
        allocs.erase(found);
      }
      event = {.op = event.op, .stream = event.stream, .id = alloc.id};
    } else if (event.op == Op::Mark) {
      event.text = result.number_of(*mark++);
    }
    result.events.push_back(event);
  };

  for (const auto& [segment, stretches] : start_segments_) {
    for (auto [begin, stretch] : stretches.by_begin()) {
      stretch.value.event.offset = begin;
      stretch.value.event.size = stretch.end - begin;
      append(stretch.value);
    }
  }
  std::vector<const Entry*> blocks;
  for (const auto& [id, entry] : start_blocks_) blocks.push_back(&entry);
  const auto place = [](const Entry* entry) {
    return std::tie(entry->event.segment, entry->event.offset, entry->event.id);
  };
  std::sort(blocks.begin(), blocks.end(), [&](const Entry* a, const Entry* b) { return place(a) < place(b); });
  for (const Entry* entry : blocks) append(*entry);
  result.start = result.events.size();
  for (const Entry& entry : ring_) append(entry);
  for (const auto& [id, position] : allocs) {
    if (live.contains(id)) result.events[position].use = live.at(id);
  }

  const auto placed = [&](std::optional<HolderList> list) {
    if (!list) return list;
    if (list->after < dropped_) list->summary += "this was before the first event that the trace kept\n";
    list->after = std::min(result.start + std::max(list->after, dropped_) - dropped_, result.events.size());
    return list;
  };
  result.peak = placed(peak);
  result.failure = placed(failure);
  return result;
}

}  // namespace tare::detail
