#include "cli/src/trace.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cmath>
#include <cstring>

#include <nlohmann/json.hpp>

#include "memory/src/driver.hpp"
#include "memory/src/fail.hpp"
#include "memory/src/text.hpp"

namespace tare::detail {
namespace {

using Json = nlohmann::json;

constexpr std::array kOpNames = {"alloc", "free", "record_stream", "empty_cache", "synchronize"};

/// The line's object, with its keys in lower case.
Json parse_object(std::string_view line) {
  const auto limit_nesting = [](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
    if (depth > TraceReader::kMaxNesting) fail("the line nests deeper than {} levels", TraceReader::kMaxNesting);
    return true;
  };
  const Json parsed = Json::parse(line, limit_nesting, /*allow_exceptions=*/false, /*ignore_comments=*/true);
  if (!parsed.is_object()) fail("the line is not a JSON object; a trace is UTF-8 text with one whole object a line");
  Json object = Json::object();
  for (const auto& item : parsed.items()) {
    if (!item.value().is_null()) object[lower_case_without_spaces(item.key())] = item.value();
  }
  return object;
}

const Json& field(const Json& object, const char* key) {
  if (!object.contains(key)) fail("the field \"{}\" is missing", key);
  return object[key];
}

std::uint64_t whole_number(const Json& object, const char* key) {
  const Json& value = field(object, key);
  if (value.is_number_unsigned()) return value.get<std::uint64_t>();
  const double number = value.is_number() ? value.get<double>() : -1;
  if (number < 0 || number > 0x1p53 || number != std::floor(number)) {
    fail("\"{}\" is {:.40}, but must be a whole number, 0 or more", key, value.dump());
  }
  return static_cast<std::uint64_t>(number);
}

std::string text(const Json& object, const char* key) {
  const Json& value = field(object, key);
  if (!value.is_string()) fail("\"{}\" is {:.40}, but must be a string", key, value.dump());
  return value.get<std::string>();
}

int stream_of(const Json& object) {
  const std::uint64_t stream = whole_number(object, "stream");
  if (stream >= kMaxStreams) fail("the stream is {}, but must be from 0 to {}", stream, kMaxStreams - 1);
  return static_cast<int>(stream);
}

}  // namespace

TraceReader::TraceReader(const std::string& path)
    : path_(path), file_(path, std::ios::binary), line_(kMaxLineBytes + 1) {
  if (!file_) fail("{}: cannot open it: {}", path, std::strerror(errno));
}

std::string TraceReader::where() const { return line_number_ == 0 ? path_ : fmt::format("{}:{}", path_, line_number_); }

std::optional<std::string_view> TraceReader::next_line() {
  while (true) {
    file_.getline(line_.data(), static_cast<std::streamsize>(line_.size()));
    if (file_.bad()) fail("cannot read it: {}", std::strerror(errno));
    if (file_.gcount() == 0) return std::nullopt;
    ++line_number_;
    if (file_.fail()) fail("the line is longer than {} bytes; a trace has one short JSON object a line", kMaxLineBytes);
    const std::string_view line(line_.data(), file_.gcount() - (file_.eof() ? 0 : 1));
    if (line.find_first_not_of(" \t\r") != std::string_view::npos) return line;
  }
}

TraceHeader TraceReader::header() {
  const auto line = next_line();
  if (!line) fail("the trace is empty; it must start with a header that has \"capacity\"");
  const Json object = parse_object(*line);
  if (!object.contains("capacity")) fail("the first line must be a header that has \"capacity\", in bytes");
  TraceHeader header;
  header.capacity = whole_number(object, "capacity");
  if (object.contains("conf")) header.settings = text(object, "conf");
  if (object.contains("memory_fraction")) {
    const Json& fraction = object["memory_fraction"];
    if (!fraction.is_number()) fail("\"memory_fraction\" is {:.40}, but must be a number", fraction.dump());
    header.memory_fraction = fraction.get<double>();
  }
  return header;
}

std::optional<TraceEvent> TraceReader::next() {
  using Op = TraceEvent::Op;
  const auto line = next_line();
  if (!line) return std::nullopt;
  const Json object = parse_object(*line);
  const std::string name = lower_case_without_spaces(text(object, "op"));
  const auto* known = std::find(kOpNames.begin(), kOpNames.end(), name);
  if (known == kOpNames.end()) {
    fail("the op \"{:.40}\" is unknown; use alloc, free, record_stream, empty_cache or synchronize", name);
  }
  TraceEvent event{.op = static_cast<Op>(known - kOpNames.begin())};
  if (event.op == Op::EmptyCache || event.op == Op::Synchronize) return event;
  event.id = whole_number(object, "id");
  if (event.op == Op::Alloc) event.bytes = whole_number(object, "bytes");
  if (event.op == Op::RecordStream || (event.op == Op::Alloc && object.contains("stream"))) {
    event.stream = stream_of(object);
  }
  return event;
}

}  // namespace tare::detail
