// These run the programs of tests/torch, since <torch/torch.h> changes how a whole program prints tensors.
#include <regex>

#include <tare/tare.hpp>

#include "tests/support/support.hpp"

TEST_CASE(
    "a libtorch program that leaks across folds is told so, in its own lines, on a GPU that is called simulated") {
  const std::string text = run_command(TARE_FOLDS_PROGRAM, {{"TARE_SIMULATE", "48MiB"}}).text;
  CHECK_THAT(text,
             says("out of memory on cuda:0 (simulated)") && says("capacity 48.0 MiB") && says("most likely a leak"));
  CHECK_THAT(text, says("made at folds.cpp:17") && says("allocated now 0"));
  const std::regex file("[a-z_]+[.][chp]+:[0-9]");
  for (std::sregex_iterator match(text.begin(), text.end(), file); match != std::sregex_iterator(); ++match)
    CHECK_THAT(match->str(), says("folds.cpp"));
}

TEST_CASE("libtorch's batch norm records a batch once, though a checkpoint runs it twice") {
  // The batch's mean is 2, and the momentum 0.1.
  CHECK(run_command(TARE_CHECKPOINTED_PROGRAM).text == "batches 1, mean 0.2\n");
}

TEST_CASE("a bad TARE_SIMULATE is named") {
  CHECK_THAT(run_command(TARE_FOLDS_PROGRAM, {{"TARE_SIMULATE", "lots"}}).text, says("TARE_SIMULATE"));
}

TEST_CASE("torch::load refuses a zip archive, as libtorch writes, with the way to convert it") {
  const TemporaryFile file("PK\3\4 and the rest");
  CHECK_THAT(run_command(TARE_TORCH_FILES_PROGRAM " tensor " + in_quotes(file.path)).text,
             says(file.path) && says("save_file(torch.jit.load(old).state_dict(), new)"));
}

TEST_CASE("MNIST scales its pixels to 1, and refuses labels that do not go with the images") {
  using namespace std::string_literals;
  const std::filesystem::path folder = TemporaryFile().path + "-mnist";
  create_directory(folder);
  const auto read_with = [&](const std::string& labels) {
    std::ofstream(folder / "t10k-images-idx3-ubyte", std::ios::binary)
        << "\0\0\10\3\0\0\0\2\0\0\0\1\0\0\0\2\0\0\63\377"s;
    std::ofstream(folder / "t10k-labels-idx1-ubyte", std::ios::binary) << labels;
    return run_command(TARE_TORCH_FILES_PROGRAM " mnist " + in_quotes(folder.string())).text;
  };
  CHECK(read_with("\0\0\10\1\0\0\0\2\5\7"s) == "(1,.,.) = \n 7.2000  8.0000\n[ CPUFloatType{1,1,2} ]\n");
  CHECK_THAT(read_with("\0\0\10\1\0\0\0\1\5"s), says("labels of [1]"));
  remove_all(folder);
}
