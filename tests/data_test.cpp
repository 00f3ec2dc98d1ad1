#include <set>

#include <zlib.h>

#include "support.hpp"

namespace {

namespace data = tare::data;
using namespace std::string_literals;

struct Squares : data::Dataset {
  std::int64_t size() const override { return 5; }
  data::Example get(std::int64_t i) const override { return {tare::tensor({i, i}), tare::tensor(i * i)}; }
};

Integers targets_of_epoch(const data::DataLoader& loader) {
  tare::Tensors targets;
  for (const auto& batch : loader) targets.push_back(batch.target);
  return integers(tare::cat(targets));
}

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

TEST_CASE("a loader batches a dataset of the user's, and a subset of it") {
  const data::DataLoader loader(Squares(), {.batch_size = 2});
  CHECK(loader.size() == 3);
  CHECK(loader.begin()->data.sizes() == Shape{2, 2});
  CHECK(targets_of_epoch(loader) == Integers{0, 1, 4, 9, 16});
  const data::Subset some(Squares(), {4, 0, 3});
  CHECK(targets_of_epoch(data::DataLoader(some, {.batch_size = 2, .drop_last = true})) == Integers{16, 0});
  CHECK_THROWS_WITH(data::Subset(Squares(), {5}), says("index 5 is outside a dataset of 5"));
  CHECK_THROWS_WITH(data::DataLoader(Squares(), {.batch_size = 0}), says("must be positive"));
}

TEST_CASE("a shuffling loader gives each sample once, in a new order each epoch, repeatably") {
  const Tensor rows = tare::arange(50, EACH_DEVICE());
  const data::TensorDataset dataset(rows * 2, rows);
  const data::DataLoader loader(dataset, {.batch_size = 8, .shuffle = true, .seed = 1});
  const Integers first = targets_of_epoch(loader);
  CHECK(std::set(first.begin(), first.end()).size() == 50);
  CHECK(first != targets_of_epoch(loader));
  CHECK(first == targets_of_epoch(data::DataLoader(dataset, {.batch_size = 8, .shuffle = true, .seed = 1})));
  for (auto& [doubled, row] : loader) CHECK(doubled.equal(row * 2));
  CHECK_THROWS_WITH(data::TensorDataset(rows, tare::ones(3)), says("differ in dim 0"));
}

TEST_CASE("k-fold cuts stretches as scikit-learn does") {
  const auto folds = data::kfold(8, 3);
  CHECK(folds[0].validation == Integers{0, 1, 2});
  CHECK(folds[1].train == Integers{0, 1, 2, 6, 7});
  CHECK(folds[2].validation == Integers{6, 7});
  CHECK_THROWS_WITH(data::kfold(3, 4), says("3 samples cannot make 4 folds"));
}

TEST_CASE("stratified folds validate each sample once, and share out each class") {
  const Tensor labels = (tare::arange(100) >= 80) * 7;
  std::multiset<std::int64_t> validated;
  for (const data::Fold& fold : data::stratified_kfold(labels, 5, {.shuffle = true, .seed = 2})) {
    CHECK(fold.train.size() == 80);
    CHECK(labels.index_select(0, tare::tensor(fold.validation)).sum().item<int>() == 4 * 7);
    validated.insert(fold.validation.begin(), fold.validation.end());
  }
  CHECK(Integers(validated.begin(), validated.end()) == integers(tare::arange(100)));
}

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
