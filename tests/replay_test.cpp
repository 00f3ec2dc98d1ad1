#include "cli/src/replay.hpp"

#include "support.hpp"

namespace {

std::string replay_file(const std::string& path) {
  std::ostringstream out;
  tare::detail::replay(tare::detail::read_trace(path), {.csv = true}, out);
  return out.str();
}

std::string replay_trace(const std::string& trace) { return replay_file(TemporaryFile(trace).path); }

const std::string kHeader = "{\"capacity\":67108864,\"conf\":\"\"}\n";
const std::string kAlloc = "{\"op\":\"alloc\",\"id\":0,\"bytes\":1000,\"stream\":0}\n";
const std::string kFree = "{\"op\":\"free\",\"id\":0}\n";

}  // namespace

TEST_CASE("the allocator's figures equal PyTorch's after every event of every measured trace") {
  int traces = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(source_path("tests/data/allocator"))) {
    std::filesystem::path path = entry.path();
    if (path.extension() != ".jsonl") continue;
    INFO(path);
    const std::string rows = replay_file(path);
    const bool same = rows == read_file(path.replace_extension(".expected.csv"));
    CHECK(same);
    ++traces;
  }
  CHECK(traces == 17);
}

TEST_CASE("a trace as editors save it gives the same rows") {
  const std::string untidy =
      "\xEF\xBB\xBF{ \"Capacity\": 6.7108864e7, \"conf\": null }\r\n\r\n"
      "  {\"bytes\":1000.0,\"OP\":\"Alloc\",\"id\":0,\"note\":[1]}\r\n{\"op\":\"free\",\"id\":0}";
  CHECK(replay_trace(untidy) == replay_trace(kHeader + kAlloc + kFree));
}

TEST_CASE("a trace far larger than the host needs no memory, and an absurd request only fails") {
  const std::string rows = replay_trace(
      "{\"capacity\":1099511627776}\n{\"op\":\"alloc\",\"id\":0,\"bytes\":549755813888}\n"
      "{\"op\":\"alloc\",\"id\":1,\"bytes\":18446744073709551615}\n{\"op\":\"free\",\"id\":1}\n");
  CHECK_THAT(rows, says("\n0,0,549755813888,") && says("\n1,1,549755813888,") && says("\n2,0,549755813888,"));
}

TEST_CASE("a damaged trace is refused with its line and the cause") {
  CHECK_THROWS_WITH(replay_trace(""), says("is empty"));
  CHECK_THROWS_WITH(replay_trace(kAlloc), says(":1: the first line must be a header"));
  CHECK_THROWS_WITH(replay_trace(kHeader + "{\"op\":\"al"), says(":2: the line is not a JSON object"));
  CHECK_THROWS_WITH(replay_trace(kHeader + kFree), says(":2: id 0 was never allocated"));
  CHECK_THROWS_WITH(replay_trace(kHeader + kAlloc + kFree + kFree), says(":4: id 0"));
  CHECK_THROWS_WITH(replay_trace(kHeader + kAlloc + kAlloc), says("allocated twice"));
  CHECK_THROWS_WITH(replay_trace(kHeader + R"({"op":"alloc","id":0,"bytes":-5})"), says("\"bytes\" is -5"));
  CHECK_THROWS_WITH(replay_trace(kHeader + R"({"op":"alloc","id":0,"bytes":5,"stream":64})"), says("from 0 to 63"));
  CHECK_THROWS_WITH(replay_trace(kHeader + R"({"op":"grow"})"), says("\"grow\" is unknown"));
  CHECK_THROWS_WITH(replay_trace(R"({"capacity":1,"conf":"colour:red"})"), says("'colour:red' is not supported"));
  CHECK_THROWS_WITH(replay_trace(kHeader + std::string(1000, '[')), says("deeper than 32"));
  CHECK_THROWS_WITH(replay_trace(kHeader + std::string(2_MiB, ' ')), says("longer than"));
  CHECK_THROWS_WITH(replay_file("no-such-trace"), says("no-such-trace: cannot open"));
}
