// Reads an allocator trace: JSON lines, a header and then one event a line. docs/allocator.md has the format.
#pragma once

#include <cstddef>
#include <cstdint>
#include <fstream>
#include <optional>
#include <string>
#include <vector>

namespace tare::detail {

struct TraceHeader {
  std::size_t capacity = 0;
  std::string settings;
  double memory_fraction = 1;
};

struct TraceEvent {
  enum class Op { Alloc, Free, RecordStream, EmptyCache, Synchronize };

  Op op = Op::Synchronize;
  std::uint64_t id = 0;
  std::size_t bytes = 0;
  int stream = 0;
};

/// Holds one line at a time. Its errors leave it to the caller to say `where()`.
class TraceReader {
 public:
  static constexpr std::size_t kMaxLineBytes = std::size_t{1} << 20;
  static constexpr int kMaxNesting = 32;

  explicit TraceReader(const std::string& path);

  TraceHeader header();
  std::optional<TraceEvent> next();
  /// "trace.jsonl:7", the line read last.
  std::string where() const;

 private:
  std::optional<std::string_view> next_line();

  std::string path_;
  std::ifstream file_;
  std::vector<char> line_;
  std::size_t line_number_ = 0;
};

}  // namespace tare::detail
