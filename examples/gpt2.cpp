// Fine-tunes GPT-2, and shows what each way of saving memory is worth on a real model.
//
//   gpt2 --what-if 4GiB
//   gpt2 model.safetensors tokens.npy --amp --checkpoint --fused-loss --batch 32 --capacity 4GiB
//
// The weights are at https://huggingface.co/distilbert/distilgpt2, and the larger GPT-2 models load too. The tokens are
// a list of ids, such as numpy.save("tokens.npy", AutoTokenizer.from_pretrained("distilbert/distilgpt2").encode(text)).
#include <optional>
#include <string>

#include <CLI/CLI.hpp>
#include <fmt/format.h>

#include <tare/distributed.hpp>
#include <tare/tare.hpp>

namespace {

namespace memory = tare::memory;
namespace nn = tare::nn;
using std::int64_t;
using tare::Tensor;

/// distilgpt2's, unless a file has others.
struct Sizes {
  int64_t words = 50257;
  int64_t positions = 1024;
  int64_t width = 768;
  int64_t blocks = 6;
};

/// The ways to save memory.
struct Ways {
  bool amp = false;         ///< Run the forward under autocast.
  bool lora = false;        ///< Freeze the model, and train a small correction to each block's attention.
  bool checkpoint = false;  ///< Keep only each block's input, and run the block again in the backward.
  bool recompute = false;   ///< Let a RecomputeGuard choose what to run again.
  bool fused_loss = false;  ///< Never hold all the logits.
};

constexpr int64_t kHeadWidth = 64;
constexpr double kDropout = 0.1;

/// A linear layer whose weight is [in, out], as in GPT-2's files. With a rank, it adds LoRA's product of two thin
/// matrices, which starts at zero.
struct Projection : nn::Module {
  nn::Parameter weight, bias, lora_down, lora_up;

  Projection(int64_t in, int64_t out, int64_t rank = 0) {
    weight = add_parameter("weight", tare::zeros({in, out}));
    bias = add_parameter("bias", tare::zeros(out));
    if (rank == 0) return;
    lora_down = add_parameter("lora_down", tare::randn({rank, in}) * 0.02);
    lora_up = add_parameter("lora_up", tare::zeros({out, rank}));
  }

  Tensor forward(const Tensor& x) override {
    const Tensor y = tare::addmm(bias, x.flatten(0, 1), weight).view({x.size(0), x.size(1), -1});
    return lora_up.defined() ? y + tare::linear(tare::linear(x, lora_down), lora_up) : y;
  }
};

struct Attention : nn::Module {
  Projection in, out;

  Attention(int64_t width, int64_t rank)
      : in(add("c_attn", Projection(width, 3 * width, rank))), out(add("c_proj", Projection(width, width))) {}

  Tensor forward(const Tensor& x) override {
    // Queries, keys and values: [batch, heads, length, 64].
    const tare::Tensors qkv = in(x).view({x.size(0), x.size(1), 3, -1, kHeadWidth}).permute({2, 0, 3, 1, 4}).unbind();
    const Tensor mixed = tare::scaled_dot_product_attention(qkv[0], qkv[1], qkv[2], {}, is_training() ? kDropout : 0,
                                                            /*is_causal=*/true);
    return tare::dropout(out(mixed.transpose(1, 2).flatten(2)), kDropout, is_training());
  }
};

nn::Sequential feed_forward(int64_t width) {
  nn::Sequential layers;
  layers.push_back("c_fc", Projection(width, 4 * width));
  layers.push_back("act", nn::GELU({.approximate = "tanh"}));
  layers.push_back("c_proj", Projection(4 * width, width));
  layers.push_back("dropout", nn::Dropout(kDropout));
  return layers;
}

struct Block : nn::Module {
  nn::LayerNorm first_norm, second_norm;
  Attention attention;
  nn::Sequential mlp;

  Block(int64_t width, int64_t rank)
      : first_norm(add("ln_1", nn::LayerNorm(width))),
        second_norm(add("ln_2", nn::LayerNorm(width))),
        attention(add("attn", Attention(width, rank))),
        mlp(add("mlp", feed_forward(width))) {}

  Tensor forward(const Tensor& x) override {
    const Tensor attended = x + attention(first_norm(x));
    return attended + mlp(second_norm(attended));
  }
};

struct Gpt2 : nn::Module {
  nn::Embedding words, positions;
  nn::Sequential blocks;
  nn::LayerNorm norm;
  Ways ways;

  Gpt2(const Sizes& sizes, const Ways& chosen)
      : words(add("wte", nn::Embedding(sizes.words, sizes.width))),
        positions(add("wpe", nn::Embedding(sizes.positions, sizes.width))),
        blocks(add("h", nn::Sequential())),
        norm(add("ln_f", nn::LayerNorm(sizes.width))),
        ways(chosen) {
    for (int64_t i = 0; i < sizes.blocks; ++i) blocks.push_back(Block(sizes.width, ways.lora ? 8 : 0));
    for (const auto& [name, parameter] : named_parameters())
      parameter.requires_grad_(!ways.lora || name.find("lora") != std::string::npos);
  }

  /// From tokens of [batch, length] to [batch, length, width].
  Tensor hidden(const Tensor& tokens) const {
    Tensor x = words(tokens) + positions(tare::arange(tokens.size(1), tokens.device()));
    x = tare::dropout(x, kDropout, is_training());
    for (std::size_t i = 0; i < blocks.size(); ++i) {
      const auto block = [layer = blocks.at<Block>(i)](const Tensor& input) { return layer(input); };
      x = ways.checkpoint ? tare::checkpoint(block, x) : block(x);
    }
    return norm(x);
  }

  /// The logits. The last layer has the weight of the first.
  Tensor forward(const Tensor& tokens) override { return tare::linear(hidden(tokens), words.weight); }

  Tensor loss(const Tensor& tokens, const Tensor& next_tokens) {
    const tare::AutocastGuard autocast(tare::kBFloat16, ways.amp);
    if (ways.fused_loss) return tare::linear_cross_entropy(hidden(tokens), words.weight, next_tokens);
    return tare::cross_entropy_loss(forward(tokens).flatten(0, 1), next_tokens.flatten());
  }
};

/// `windows` has one token more in each row than the model reads. Returns the loss.
double train_step(Gpt2& model, tare::optim::Optimizer& optimizer, const Tensor& windows) {
  std::optional<memory::RecomputeGuard> guard;
  if (model.ways.recompute) guard.emplace();
  const Tensor loss = model.loss(windows.slice(1, 0, -1), windows.slice(1, 1));
  loss.backward();
  optimizer.step();
  optimizer.zero_grad();
  return loss.item<double>();
}

/// Rehearses on the meta device, which has the allocator and no data.
void what_if(std::size_t capacity, int64_t length) {
  const auto largest_batch = [&](const Ways& ways) {
    return memory::largest_batch(capacity, [&](int64_t batch) {
      Gpt2 model(Sizes(), ways);
      tare::optim::AdamW optimizer(model.parameters());
      // Two steps, since Adam's state is there only in the second.
      for (int step = 0; step < 2; ++step) train_step(model, optimizer, tare::zeros({batch, length + 1}, tare::kInt64));
    });
  };
  const auto show = [&](const char* name, const Ways& ways) { fmt::print("{:6}  {}\n", largest_batch(ways), name); };
  fmt::print("The largest batch of distilgpt2 at {} tokens, with AdamW in {}:\n", length,
             memory::format_bytes(capacity));
  show("plain", {});
  show("autocast", {.amp = true});
  show("frozen, with LoRA", {.lora = true});
  show("checkpoints", {.checkpoint = true});
  show("RecomputeGuard", {.recompute = true});
  show("the fused loss", {.fused_loss = true});
  show("the best for all weights: autocast, checkpoints and the fused loss",
       {.amp = true, .checkpoint = true, .fused_loss = true});
}

/// One GPU of several, each with a batch of its own, stands for them all.
void what_if_there_were_more_gpus(std::size_t capacity, int64_t length) {
  fmt::print(
      "\nWith several such GPUs: the largest batch of each, its peak at batch 1, and what it sends in a step:\n");
  for (const int gpus : {2, 8}) {
    for (const bool is_lean : {false, true}) {
      std::size_t sent = 0;
      const auto job = [&](int64_t batch) {
        const auto world = tare::distributed::World::rehearsal(gpus);
        Gpt2 model(Sizes(), {});
        const tare::distributed::DataParallel parallel(model, world, {.gradient_as_bucket_view = is_lean});
        tare::optim::AdamW optimizer(model.parameters());
        if (is_lean) tare::distributed::split_state(optimizer, world);
        for (int step = 0; step < 2; ++step) {
          const std::size_t before = world.bytes_sent();
          train_step(model, optimizer, tare::zeros({batch, length + 1}, tare::kInt64));
          sent = world.bytes_sent() - before;
        }
      };
      const int64_t batch = memory::largest_batch(capacity, job);
      const tare::DefaultDeviceGuard on_meta(tare::kMeta);
      memory::empty_cache(tare::kMeta);
      memory::reset_peak(tare::kMeta);
      job(1);
      fmt::print("{:6}  {:>10}  {:>10}  {} GPUs{}\n", batch, memory::format_bytes(memory::max_allocated(tare::kMeta)),
                 memory::format_bytes(sent), gpus, is_lean ? ", with gradients in the buckets and split state" : "");
    }
  }
}

Gpt2 load_model(const std::string& path, const Ways& ways) {
  const nn::NamedTensors tensors = tare::safetensors::load_file(path, {.strip_prefix = "transformer."}).tensors;
  Sizes sizes{.blocks = 0};
  for (const auto& [name, tensor] : tensors) {
    if (name == "wte.weight") sizes.words = tensor.size(0);
    if (name == "wte.weight") sizes.width = tensor.size(1);
    if (name == "wpe.weight") sizes.positions = tensor.size(0);
    if (name.ends_with(".ln_1.weight")) ++sizes.blocks;
  }
  Gpt2 model(sizes, ways);
  // The files also have each block's causal mask, which is not needed here.
  std::vector<std::string> missing = model.load_state_dict(tensors, /*strict=*/false).missing_keys;
  std::erase_if(missing, [](const std::string& key) { return key.find("lora") != std::string::npos; });
  if (!missing.empty()) throw std::runtime_error(path + " is no GPT-2, for it has no " + missing[0]);
  return model;
}

struct Flags {
  std::string model, tokens, what_if, capacity, save, logits;
  std::string device = tare::cuda::is_available() ? "cuda" : "sim";
  int64_t batch = 2;
  int64_t length = 512;
  int64_t steps = 10;
  double rate = 5e-5;
  Ways ways;
};

void fine_tune(const Flags& flags) {
  const tare::Device device(flags.device);
  if (!flags.capacity.empty()) memory::set_capacity(device, memory::parse_bytes(flags.capacity));
  const Tensor text = tare::data::read_npy(flags.tokens).flatten();
  if (text.dtype() != tare::kInt64 || text.numel() <= flags.length) {
    throw std::runtime_error(fmt::format("{} has {} numbers of {}, but must have more than --length {} integers",
                                         flags.tokens, text.numel(), to_string(text.dtype()), flags.length));
  }
  Gpt2 model = load_model(flags.model, flags.ways);
  if (flags.length > model.positions.weight.size(0))
    throw std::runtime_error(fmt::format("--length must be at most {} for this model", model.positions.weight.size(0)));
  model.to(device);

  tare::optim::AdamW optimizer(model.parameters(), flags.rate);
  for (int64_t step = 1; step <= flags.steps; ++step) {
    const Tensor starts = tare::randint(text.numel() - flags.length, {flags.batch, 1});
    const double loss = train_step(model, optimizer, text.index({starts + tare::arange(flags.length + 1)}).to(device));
    fmt::print("step {}: loss {:.4f}, peak {}\n", step, loss, memory::format_bytes(memory::max_allocated(device)));
  }
  if (!flags.save.empty()) tare::save(model, flags.save);
  if (flags.logits.empty()) return;
  const tare::NoGradGuard no_grad;
  model.eval();
  tare::data::write_npy(flags.logits, model(text.slice(0, 0, flags.length).unsqueeze(0).to(device))[0]);
}

}  // namespace

int main(int argc, char** argv) try {
  Flags flags;
  CLI::App app("Fine-tunes GPT-2, or says how large a batch would fit.");
  app.allow_windows_style_options(false);  // Or a path that begins with a slash would be taken for one.
  app.option_defaults()->always_capture_default();
  CLI::Option* model = app.add_option("model", flags.model, "Its .safetensors file, or the index of its shards");
  model->needs(app.add_option("tokens", flags.tokens, "A .npy file of token ids"));
  app.add_option("--what-if", flags.what_if, "Only rehearse distilgpt2, in a capacity such as 4GiB")->excludes(model);
  app.add_option("--batch", flags.batch, "Sequences in a step")->check(CLI::Range(1, 1 << 20));
  app.add_option("--length", flags.length, "Tokens in a sequence")->check(CLI::Range(1, 1024));
  app.add_option("--steps", flags.steps, "Steps of AdamW");
  app.add_option("--rate", flags.rate, "The learning rate");
  app.add_option("--device", flags.device, "sim, cpu or cuda");
  app.add_option("--capacity", flags.capacity, "The device's memory, such as 4GiB");
  app.add_option("--save", flags.save, "Write the trained model to this file");
  app.add_option("--logits", flags.logits, "Write the logits of the first sequence to this .npy file");
  app.add_flag("--amp", flags.ways.amp, "Run the forward in bfloat16");
  app.add_flag("--lora", flags.ways.lora, "Train only a correction of rank 8");
  app.add_flag("--checkpoint", flags.ways.checkpoint, "Run each block again in the backward");
  app.add_flag("--recompute", flags.ways.recompute, "Use a RecomputeGuard");
  app.add_flag("--fused-loss", flags.ways.fused_loss, "Never hold all the logits");
  CLI11_PARSE(app, argc, argv);
  if (flags.what_if.empty() && flags.model.empty()) throw std::runtime_error(app.help());
  if (flags.what_if.empty()) {
    fine_tune(flags);
  } else {
    const std::size_t capacity = memory::parse_bytes(flags.what_if);
    what_if(capacity, flags.length);
    what_if_there_were_more_gpus(capacity, flags.length);
  }
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
