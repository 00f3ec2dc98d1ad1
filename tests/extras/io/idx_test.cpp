#include <zlib.h>

#include <tare/tare.hpp>

#include "tests/support/support.hpp"

namespace {

namespace data = tare::data;
using namespace std::string_literals;

std::string gzipped(const std::string& content) {
  const TemporaryFile file("");
  gzFile out = gzopen(file.path.c_str(), "wb");
  gzwrite(out, content.data(), static_cast<unsigned>(content.size()));
  gzclose(out);
  return read_file(file.path);
}

Tensor read_idx(const std::string& content) { return data::read_idx(TemporaryFile(content).path); }

const std::string kTwoByThree = "\0\0\x08\x02\0\0\0\x02\0\0\0\x03\x01\x02\x03\x04\x05\xff"s;

}  // namespace

TEST_CASE("IDX files of every type are read, gzipped or not") {
  for (const std::string& content : {kTwoByThree, gzipped(kTwoByThree)}) {
    const Tensor x = read_idx(content);
    CHECK(x.dtype() == tare::kUInt8);
    CHECK(x.equal(tare::tensor({{1, 2, 3}, {4, 5, 255}})));
  }
  CHECK(read_idx("\0\0\x09\0\xfe"s).item<int>() == -2);
  CHECK(read_idx("\0\0\x0b\0\xff\x00"s).item<int>() == -256);
  CHECK(read_idx("\0\0\x0c\0\0\x01\0\x02"s).item<int>() == 65538);
  CHECK(read_idx("\0\0\x0d\0\x3f\xc0\0\0"s).item<double>() == 1.5);
  CHECK(read_idx("\0\0\x0e\0\xc0\x04\0\0\0\0\0\0"s).item<double>() == -2.5);
}

TEST_CASE("an IDX file cut short anywhere is refused") {
  const std::size_t before = memory::allocated(kCPU);
  for (const std::string& content : {kTwoByThree, gzipped(kTwoByThree)}) {
    for (std::size_t length = 0; length < content.size(); ++length) {
      INFO(length << " of " << content.size());
      CHECK_THROWS_WITH(read_idx(content.substr(0, length)), says("tare-") && says("cut short"));
    }
  }
  CHECK(memory::allocated(kCPU) == before);
}

TEST_CASE("a foreign or damaged file is refused with the cause") {
  CHECK_THROWS_WITH(data::read_idx("no-such-file"), says("cannot open no-such-file"));
  CHECK_THROWS_WITH(read_idx("<html>"), says("not an IDX file"));
  CHECK_THROWS_WITH(read_idx("\0\0\x07\0\0"s), says("type is 0x07"));
  CHECK_THROWS_WITH(read_idx(kTwoByThree + "x"), says("more data"));
  CHECK_THROWS_WITH(read_idx("\0\0\x08\x02\xff\xff\xff\xff\xff\xff\xff\xff"s), says("limit of 64 GiB"));
  CHECK_THROWS_WITH(read_idx("\0\0\x08\x03\0\0\0\0\xff\xff\xff\xff\xff\xff\xff\xff"s),
                    says("tare-") && says("limit of"));
  CHECK_THROWS_WITH(read_idx(gzipped("\0\0\x08\x01\x7f\xff\xff\xff"s)), says("cannot hold the shape"));
  std::string corrupt = gzipped(kTwoByThree);
  corrupt[corrupt.size() - 6] ^= 1;
  CHECK_THROWS_WITH(read_idx(corrupt), says("incorrect data check"));
}
