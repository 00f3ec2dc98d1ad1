// examples/gpt2.cpp. The model in data/files/gpt2 is tiny and random, and its logits are those of transformers.
#include <tare/tare.hpp>

#include "tests/support/support.hpp"

namespace {

std::string run_gpt2(const std::string& flags) {
  const std::string folder = source_path("tests/data/files/gpt2/");
  const Output output = run_command(TARE_GPT2_PROGRAM " \"" + folder + "model.safetensors.index.json\" \"" + folder +
                                    "tokens.npy\" --device sim --length 16 " + flags);
  INFO(output.text);
  REQUIRE(output.status == 0);
  return output.text;
}

double number_after(const std::string& text, const std::string& words) {
  return std::stod(text.substr(text.find(words) + words.size()));
}

}  // namespace

TEST_CASE("the example's GPT-2 has the logits of transformers'") {
  const TemporaryFile logits;
  run_gpt2("--steps 0 --logits " + logits.path);
  const Tensor expected = tare::data::read_npy(source_path("tests/data/files/gpt2/logits.npy"));
  CHECK(tare::data::read_npy(logits.path).allclose(expected, 0, 1e-5));
}

TEST_CASE("it learns in each way of saving memory") {
  const std::string ways = GENERATE("", "--amp --checkpoint --fused-loss", "--amp --recompute --lora");
  const std::string text = run_gpt2("--steps 60 --batch 4 --rate 0.02 " + ways);
  CHECK(number_after(text, "step 60: loss ") < 0.9 * number_after(text, "step 1: loss "));
}
