// Single ops at many shapes, timed. One source for tare and libtorch: see either.hpp.
// usage: ops [THREADS] [PART OF A NAME]
// prints, for each: the least microseconds, then the name. A name that ends in ' includes the backward.
#include "sweep.hpp"

namespace {

using namespace timing;

void pointwise() {
  const Sizes big{509, 1021};
  const std::vector<std::pair<const char*, Op>> unary = {
      {"relu", [](T t) { return t[0].relu(); }},
      {"tanh", [](T t) { return t[0].tanh(); }},
      {"sigmoid", [](T t) { return t[0].sigmoid(); }},
      {"gelu", [](T t) { return lib::gelu(t[0]); }},
      {"silu", [](T t) { return lib::silu(t[0]); }},
      {"exp", [](T t) { return t[0].exp(); }},
      {"expm1", [](T t) { return t[0].expm1(); }},
      {"log", [](T t) { return t[0].log(); }},
      {"log1p", [](T t) { return t[0].log1p(); }},
      {"sin", [](T t) { return t[0].sin(); }},
      {"tan", [](T t) { return t[0].tan(); }},
      {"sqrt", [](T t) { return t[0].sqrt(); }},
      {"abs", [](T t) { return t[0].abs(); }},
      {"pow 2", [](T t) { return t[0].pow(2); }},
      {"pow 1.7", [](T t) { return t[0].pow(1.7); }},
      {"clamp", [](T t) { return t[0].clamp(0.3, 0.7); }},
      {"times number", [](T t) { return t[0] * 3; }},
      {"greater", [](T t) { return t[0] > 0.5; }},
      {"where", [](T t) { return lib::where(t[0] > 0.5, t[0], -t[0]); }},
      {"masked_fill", [](T t) { return t[0].masked_fill(t[0] > 0.5, 0); }},
      {"dropout", [](T t) { return lib::dropout(t[0], 0.3, true); }},
      {"randn", [](T t) { return lib::randn_like(t[0]); }},
      {"to int64", [](T t) { return t[0].to(lib::kInt64); }},
      {"transposed copy", [](T t) { return t[0].t().contiguous(); }},
      {"every other column", [](T t) { return t[0].slice(1, 0, 1021, 2) * 2; }},
  };
  for (const auto& [name, op] : unary) sweep(name, {big}, op);
  for (const Sizes& other : {big, Sizes{1021}, Sizes{509, 1}, Sizes{1}})
    sweep("mul", {big, other}, [](T t) { return t[0] * t[1]; });
  sweep("add", {{100000, 3}, {3}}, [](T t) { return t[0] + t[1]; });
  sweep("add", {{100000, 3}, {100000, 1}}, [](T t) { return t[0] + t[1]; });
  sweep("add", {{32, 64, 14, 14}, {64, 1, 1}}, [](T t) { return t[0] + t[1]; });
  sweep("div", {{700, 1}, {700}}, [](T t) { return t[0] / t[1]; });
  sweep("add transposed", {{1024, 1024}, {1024, 1024}}, [](T t) { return t[0] + t[1].t(); });
  sweep("transposed copy", {{1024, 1024}}, [](T t) { return t[0].t().contiguous(); });
  sweep("permuted copy", {{16, 64, 28, 28}}, [](T t) { return t[0].permute({0, 2, 3, 1}).contiguous(); });
  for (const int64_t dim : {0, 1})
    sweep("cat " + std::to_string(dim), {big, big}, [=](T t) { return lib::cat(t, dim); });
}

/// Rows of a few numbers, and a few long rows.
void narrow_shapes() {
  for (const Sizes& shape : {Sizes{20000, 7}, Sizes{5000, 33}, Sizes{5, 30000}}) {
    sweep("mul by row", {shape, {shape[1]}}, [](T t) { return t[0] * t[1]; });
    sweep("mul by column", {shape, {shape[0], 1}}, [](T t) { return t[0] * t[1]; });
    sweep("add transposed", {shape, {shape[1], shape[0]}}, [](T t) { return t[0] + t[1].t(); });
    sweep("transposed copy", {shape}, [](T t) { return t[0].t().contiguous(); });
    sweep("all but a column", {shape}, [](T t) { return t[0].slice(1, 1).relu(); });
    sweep("cat 1", {shape, shape}, [](T t) { return lib::cat(t, 1); });
    sweep("stack 2", {shape, shape}, [](T t) { return lib::stack(t, 2); });
    for (const int64_t dim : {0, 1}) {
      const std::string over = std::string(" over ").append(std::to_string(dim));
      sweep("mean" + over, {shape}, [=](T t) { return t[0].mean(dim); });
      sweep("max" + over, {shape}, [=](T t) { return std::get<0>(t[0].max(dim)); });
      sweep("cumsum" + over, {shape}, [=](T t) { return t[0].cumsum(dim); });
      sweep("topk" + over, {shape}, [=](T t) { return std::get<0>(t[0].topk(3, dim)); });
    }
  }
}

void selections() {
  const Sizes matrix{300, 1000};
  const Tensor mask = lib::rand(matrix) > 0.5;
  const Tensor rows = lib::randint(300, {5000}, lib::kInt64);
  const Tensor columns = lib::randint(1000, {5000}, lib::kInt64);
  const Tensor each = lib::randint(1000, matrix, lib::kInt64);
  sweep("sort", {matrix}, [](T t) { return std::get<0>(t[0].sort(1)); });
  sweep("topk", {matrix}, [](T t) { return std::get<0>(t[0].topk(5)); });
  sweep("tril", {{16, 128, 128}}, [](T t) { return t[0].tril(); });
  sweep("nonzero", {matrix}, [=](T) { return mask.nonzero(); });
  sweep("masked_select", {matrix}, [=](T t) { return t[0].masked_select(mask); });
  sweep("index by two lists", {matrix}, [=](T t) { return t[0].index({rows, columns}); });
  sweep("scatter_add", {matrix, matrix}, [=](T t) { return t[0].scatter_add(1, each, t[1]); });
  sweep("index_select transposed", {{32, 300}}, [=](T t) { return t[0].t().index_select(0, rows); });
  sweep("one_hot", {{5000}}, [=](T) { return lib::one_hot(rows, 300); });
}

void resizing(bool channels_last) {
  for (const Sizes& shape : {Sizes{8, 32, 28, 28}, Sizes{32, 128, 7, 7}, Sizes{1, 3, 300, 300}}) {
    const Sizes doubled{2 * shape[2], 2 * shape[3]};
    const Sizes margins{1, 1, 1, 1};
    const std::vector<std::pair<const char*, Op>> ops = {
        {"pad constant", [=](T t) { return lib::pad(t[0], margins, "constant"); }},
        {"pad reflect", [=](T t) { return lib::pad(t[0], margins, "reflect"); }},
        {"upsample nearest", [=](T t) { return lib::upsample_nearest2d(t[0], doubled); }},
        {"upsample bilinear", [=](T t) { return lib::upsample_bilinear2d(t[0], doubled, false); }},
        {"cat channels", [](T t) { return lib::cat(Tensors(2, t[0]), 1); }},
        {"mean over pixels",
         [](T t) {
           return t[0].mean(Sizes{2, 3});
         }},
    };
    for (const auto& [name, op] : ops) sweep(name, {shape}, op, channels_last);
  }
  if (channels_last) return;
  sweep("pad reflect", {{2, 1, 160000}}, [](T t) { return lib::pad(t[0], Sizes{200, 200}, "reflect"); });
  sweep("upsample linear", {{4, 16, 4000}}, [](T t) { return lib::upsample_linear1d(t[0], Sizes{8000}, false); });
}

void reductions() {
  for (const Sizes& shape : {Sizes{61, 67, 129}, Sizes{40000, 10}}) {
    sweep("sum", {shape}, [](T t) { return t[0].sum(); });
    sweep("max", {shape}, [](T t) { return t[0].max(); });
    sweep("norm", {shape}, [](T t) { return t[0].norm(); });
    for (int64_t dim = 0; dim < std::ssize(shape); ++dim) {
      const std::string over = std::string(" over ").append(std::to_string(dim));
      sweep("sum" + over, {shape}, [=](T t) { return t[0].sum(dim); });
      sweep("amax" + over, {shape}, [=](T t) { return t[0].amax(dim); });
      sweep("argmax" + over, {shape}, [=](T t) { return t[0].argmax(dim); });
      sweep("var" + over, {shape}, [=](T t) { return t[0].var(Sizes{dim}, true); });
      sweep("softmax" + over, {shape}, [=](T t) { return t[0].softmax(dim); });
      sweep("log_softmax" + over, {shape}, [=](T t) { return t[0].log_softmax(dim); });
    }
  }
  sweep("sum over 1", {{20, 2500, 2}}, [](T t) { return t[0].sum(1); });
  sweep("softmax over 0 transposed", {{8, 49, 1000}}, [](T t) { return t[0].transpose(1, 2).softmax(0); });
  sweep("mean over images", {{32, 64, 14, 14}}, [](T t) { return t[0].mean({0, 2, 3}); });
}

void products() {
  for (const Sizes& s : std::vector<Sizes>{{1, 1024, 1024},
                                           {2, 4096, 33},
                                           {4, 1024, 1024},
                                           {1024, 1024, 1},
                                           {17, 33, 65},
                                           {128, 784, 512},
                                           {509, 511, 513},
                                           {1024, 1024, 1024},
                                           {20000, 16, 10},
                                           {10, 20000, 16}}) {
    sweep("matmul", {{s[0], s[1]}, {s[1], s[2]}}, [](T t) { return t[0].matmul(t[1]); });
    sweep("linear", {{s[0], s[1]}, {s[2], s[1]}, {s[2]}}, [](T t) { return lib::linear(t[0], t[1], t[2]); });
  }
  sweep("bmm", {{32, 64, 32}, {32, 32, 64}}, [](T t) { return t[0].bmm(t[1]); });
  sweep("bmm", {{1000, 3, 5}, {1000, 5, 7}}, [](T t) { return t[0].bmm(t[1]); });
  sweep("dot", {{300000}, {300000}}, [](T t) { return t[0].dot(t[1]); });
}

void images(bool channels_last) {
  // batch, channels, side, filters, kernel, stride, groups, dilation
  for (const Sizes& s : std::vector<Sizes>{
           {1, 3, 224, 64, 7, 2, 1, 1},     {1, 64, 56, 64, 3, 1, 1, 1},     {1, 128, 28, 256, 3, 2, 1, 1},
           {1, 512, 7, 512, 3, 1, 1, 1},    {16, 256, 7, 256, 3, 1, 1, 1},   {64, 128, 4, 128, 3, 1, 1, 1},
           {64, 256, 2, 256, 3, 1, 1, 1},   {1, 256, 14, 1024, 1, 1, 1, 1},  {8, 64, 28, 128, 1, 1, 1, 1},
           {8, 64, 28, 128, 1, 2, 1, 1},    {16, 6, 27, 17, 5, 1, 1, 1},     {16, 16, 8, 128, 7, 1, 1, 1},
           {32, 100, 5, 16, 5, 1, 1, 1},    {16, 128, 8, 1, 5, 1, 1, 1},     {32, 16, 14, 32, 3, 1, 1, 1},
           {8, 32, 32, 64, 3, 2, 1, 1},     {8, 96, 28, 96, 3, 1, 96, 1},    {8, 96, 28, 96, 5, 2, 96, 1},
           {16, 384, 7, 384, 3, 1, 384, 1}, {8, 64, 16, 64, 3, 1, 4, 1},     {4, 32, 33, 32, 3, 1, 1, 2},
           {8, 3, 64, 96, 16, 16, 1, 1},    {8, 192, 14, 192, 7, 1, 192, 1}, {4, 16, 56, 2, 3, 1, 1, 1},
           {8, 128, 14, 128, 3, 1, 32, 1}}) {
    const std::string name = "conv stride " + std::to_string(s[5]) + (s[7] > 1 ? " dilated" : "");
    const int64_t padding = s[4] == s[5] ? 0 : s[4] / 2 * s[7];
    sweep(
        name, {{s[0], s[1], s[2], s[2]}, {s[3], s[1] / s[6], s[4], s[4]}, {s[3]}},
        [=](T t) { return lib::conv2d(t[0], t[1], t[2], s[5], padding, s[7], s[6]); }, channels_last);
  }
  const Sizes batch{16, 64, 28, 28};
  sweep(
      "max_pool 2", {batch}, [](T t) { return lib::max_pool2d(t[0], 2); }, channels_last);
  sweep(
      "max_pool 3", {batch}, [](T t) { return lib::max_pool2d(t[0], 3, 2, 1); }, channels_last);
  sweep(
      "avg_pool 2", {batch}, [](T t) { return lib::avg_pool2d(t[0], 2); }, channels_last);
  sweep(
      "global pool", {batch},
      [](T t) {
        return lib::adaptive_avg_pool2d(t[0], {1, 1});
      },
      channels_last);
  sweep(
      "group_norm", {batch, {64}, {64}}, [](T t) { return lib::group_norm(t[0], 8, t[1], t[2]); }, channels_last);
  sweep(
      "conv_transpose", {{16, 64, 14, 14}, {64, 32, 4, 4}},
      [](T t) { return lib::conv_transpose2d(t[0], t[1], {}, 2, 1); }, channels_last);
  for (const Sizes& shape : {batch, Sizes{64, 64, 4, 4}, Sizes{4096, 64}}) {
    const Tensor mean = lib::zeros({64}, type);
    const Tensor variance = lib::ones({64}, type);
    for (const bool training : {true, false}) {
      sweep(
          training ? "batch_norm" : "batch_norm eval", {shape, {64}, {64}},
          [=](T t) { return lib::batch_norm(t[0], t[1], t[2], mean, variance, training, 0.1, 1e-5, false); },
          channels_last);
    }
  }
}

void layers() {
  const Tensor tokens = lib::randint(5000, {32, 128}, lib::kInt64);
  const Tensor few = lib::randint(10, {4096}, lib::kInt64);
  const Tensor columns = lib::randint(128, {4096, 128}, lib::kInt64);
  sweep("embedding", {{5000, 128}}, [=](T t) { return lib::embedding(t[0], tokens); });
  sweep("index_select", {{128, 5000}}, [=](T t) { return t[0].index_select(1, tokens.view({-1})); });
  sweep("gather", {{4096, 128}}, [=](T t) { return t[0].gather(1, columns); });
  for (const int64_t width : {10, 768}) {
    sweep("layer_norm", {{4096, width}, {width}, {width}},
          [=](T t) { return lib::layer_norm(t[0], {width}, t[1], t[2]); });
    sweep("cross_entropy", {{4096, width}}, [=](T t) { return lib::cross_entropy_loss(t[0], few); });
  }
  sweep("conv1d", {{16, 32, 500}, {64, 32, 5}}, [](T t) { return lib::conv1d(t[0], t[1], {}, 1, 2); });
  sweep("attention", std::vector<Sizes>(3, {4, 8, 128, 32}),
        [](T t) { return lib::scaled_dot_product_attention(t[0], t[1], t[2]); });
  sweep("mse_loss", {{4096, 128}, {4096, 128}}, [](T t) { return lib::mse_loss(t[0], t[1]); });
  sweep("logit loss", {{4096, 128}, {4096, 128}},
        [](T t) { return lib::binary_cross_entropy_with_logits(t[0], t[1]); });
}

}  // namespace

int main(int argc, char** argv) {
  lib::set_num_threads(argc > 1 ? std::stoi(argv[1]) : 1);
  wanted = argc > 2 ? argv[2] : "";
  for (const auto each : {lib::kFloat32, lib::kFloat64}) {
    type = each;
    pointwise();
    narrow_shapes();
    selections();
    reductions();
    products();
    for (const bool channels_last : {false, true}) {
      if (channels_last && type != lib::kFloat32) continue;
      images(channels_last);
      resizing(channels_last);
    }
    layers();
  }
}
