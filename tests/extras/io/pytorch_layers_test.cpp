// The layers that are made of several ops, against PyTorch's answers, which tests/data/files/make.py measured.
// They are tested here because the answers are in a safetensors file.
#include <map>

#include <tare/tare.hpp>

#include "tests/support/support.hpp"

namespace {

using tare::Tensors;

std::map<std::string, Tensor> answers_under(const std::string& prefix) {
  std::map<std::string, Tensor> found;
  for (const auto& [key, tensor] :
       tare::safetensors::load_file(source_path("tests/data/files/layers.safetensors")).tensors) {
    if (key.starts_with(prefix)) found[key.substr(prefix.size())] = tensor;
  }
  return found;
}

template <class Layer, class Call>
void check_layer(const std::string& name, tare::Device device, Layer layer, const Call& call) {
  INFO(name << " on " << device);
  const auto state = answers_under(name + ".state.");
  layer.to(device);
  layer.load_state_dict({state.begin(), state.end()});
  Tensors inputs;
  for (const auto& [key, input] : answers_under(name + ".in.")) inputs.push_back(input.to(device));
  const Tensors outputs = call(nn::clone(layer), inputs);
  const auto expected = answers_under(name + ".out.");
  REQUIRE(outputs.size() == expected.size());
  for (const auto& [number, output] : expected) {
    REQUIRE(outputs[std::stoi(number)].sizes() == output.sizes());
    CHECK(outputs[std::stoi(number)].cpu().allclose(output, 1e-4, 1e-5));
  }
  Tensor loss = tare::zeros({}, device);
  for (const Tensor& output : call(layer, inputs)) loss = loss + output.square().sum();
  loss.backward();
  for (const auto& [key, parameter] : layer.named_parameters())
    CHECK(parameter.grad().cpu().allclose(answers_under(name + ".grad.").at(key), 1e-3, 1e-4));
}

}  // namespace

TEST_CASE("LSTM and GRU have PyTorch's keys, outputs, states and gradients") {
  const tare::Device device = EACH_DEVICE();
  const auto lstm = [](const nn::LSTM& layer, const Tensors& x) -> Tensors {
    const auto [y, state] = x.size() == 1 ? layer(x[0]) : layer(x[0], {x[1], x[2]});
    return {y, std::get<0>(state), std::get<1>(state)};
  };
  check_layer("lstm", device, nn::LSTM(3, 2, {.num_layers = 2, .batch_first = true, .bidirectional = true}), lstm);
  check_layer("lstm_single", device, nn::LSTM(3, 2, {.bias = false}), lstm);
  check_layer("gru", device, nn::GRU(3, 2, {.num_layers = 2}), [](const nn::GRU& layer, const Tensors& x) -> Tensors {
    const auto [y, h] = layer(x[0], x[1]);
    return {y, h};
  });
}

TEST_CASE("multi-head attention has PyTorch's outputs, weights and gradients under each kind of mask") {
  const tare::Device device = EACH_DEVICE();
  check_layer("attention", device, nn::MultiheadAttention(6, 2), [&](const auto& layer, const Tensors& x) -> Tensors {
    const Tensor padding = tare::tensor({{0, 0, 0, 1, 1}, {0, 0, 0, 0, 0}}, device) > 0;
    const auto [y, weights] = layer(x[0], x[1], x[1], {.key_padding_mask = padding, .attn_mask = x[2] > 1});
    return {y, weights};
  });
  for (const bool need_weights : {false, true}) {
    check_layer("attention_causal", device, nn::MultiheadAttention(6, 3, {.batch_first = true}),
                [&](const auto& layer, const Tensors& x) -> Tensors {
                  return {std::get<0>(layer(x[0], x[0], x[0], {.need_weights = need_weights, .is_causal = true}))};
                });
  }
}

TEST_CASE("the rarer convolutions, norms, pads and upsamplers pass their options on as PyTorch's do") {
  const nn::Sequential layers{nn::ConvTranspose2d(2, 4, 3, {.stride = 2, .output_padding = 1}),
                              nn::GroupNorm(2, 4),
                              nn::ReflectionPad2d(1),
                              nn::Upsample({.scale_factor = 1.3, .mode = "bilinear"}),
                              nn::ZeroPad2d({1, 0, -2, 0}),
                              nn::Flatten(2),
                              nn::Upsample({.size = 9}),
                              nn::Conv1d(4, 2, 3, {.stride = 2, .padding = 1})};
  check_layer("others", EACH_DEVICE(), layers,
              [](const auto& layer, const Tensors& x) { return Tensors{layer(x[0])}; });
}

TEST_CASE("a cell, an encoder layer and the rarer activations have PyTorch's keys, outputs and gradients") {
  const tare::Device device = EACH_DEVICE();
  const auto plain = [](const auto& layer, const Tensors& x) { return Tensors{layer(x[0])}; };
  check_layer("cell", device, nn::LSTMCell(3, 2), [](const nn::LSTMCell& layer, const Tensors& x) -> Tensors {
    const auto [h, c] = layer(x[0], {x[1], x[2]});
    return {h, c};
  });
  check_layer("encoder", device, nn::TransformerEncoderLayer(6, 2, {.dim_feedforward = 5, .dropout = 0}), plain);
  check_layer("encoder_norm_first", device,
              nn::TransformerEncoderLayer(6, 3,
                                          {.dim_feedforward = 5,
                                           .dropout = 0,
                                           .activation = "gelu",
                                           .batch_first = true,
                                           .norm_first = true,
                                           .bias = false}),
              [](const auto& layer, const Tensors& x) { return Tensors{layer(x[0], {.src_mask = x[1]})}; });
  check_layer("rarer", device,
              nn::Sequential{nn::Conv1d(2, 3, 4, {.padding = "same"}), nn::ELU(0.5), nn::MaxPool1d(2), nn::Softplus(2),
                             nn::RMSNorm(4)},
              plain);
}
