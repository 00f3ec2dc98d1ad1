// Modules of one's own, containers, data sets, optimizers and files, as training programs use them.
#include <torch/data/datasets/base.h>
#include <torch/script.h>

#include "report.hpp"

using namespace torch;

struct BlockImpl : nn::Cloneable<BlockImpl> {
  explicit BlockImpl(int64_t given, const nn::Sequential& skip = nullptr) : channels(given), shortcut(skip) {
    BlockImpl::reset();
  }
  void reset() override {
    conv = register_module("conv", nn::Conv2d(nn::Conv2dOptions(channels, channels, 3).padding(1).bias(false)));
    norm = register_module("norm", nn::BatchNorm2d(channels));
    gain = register_parameter("gain", torch::ones({1}));
    calls = register_buffer("calls", torch::zeros({1}));
    if (!shortcut.is_empty()) register_module("shortcut", shortcut);
  }
  Tensor forward(const Tensor& x) {
    calls += 1;
    return torch::relu(norm(conv->forward(x)) * gain + (shortcut ? shortcut->forward(x) : x));
  }

  int64_t channels;
  nn::Conv2d conv{nullptr};
  nn::BatchNorm2d norm = nullptr;
  nn::Sequential shortcut;
  Tensor gain, calls;
};
TORCH_MODULE(Block);

struct NetImpl : nn::Module {
  NetImpl() {
    body->push_back(Block(2));
    body->push_back("pool", nn::Functional(torch::max_pool2d, 2, 2, 0, 1, false));
    body->extend(*nn::Sequential(nn::Functional([](const Tensor& x) { return x * 2; }), Block(2)));
    register_module("body", body);
    register_module("heads", heads);
  }
  Tensor forward(Tensor x) {
    x = body->forward(x).flatten(1);
    for (const auto& head : *heads) x = head->as<nn::Linear>()->forward(x);
    return x;
  }

  nn::Sequential body{nn::Conv2d(1, 2, 1)};
  nn::ModuleList heads{nn::Linear(8, 4), nn::Linear(4, 3)};
};
TORCH_MODULE(Net);

struct Pair : nn::Module {
  std::tuple<Tensor, Tensor> forward(const Tensor& a, double factor) { return {a, a * factor * scale}; }
  double scale = 2;
};

struct Sum : nn::Module {
  Tensor forward(const std::tuple<Tensor, Tensor>& both) { return std::get<0>(both) + std::get<1>(both) + shift; }
  double shift = 1;
};

struct Waves : data::Dataset<Waves> {
  data::Example<> get(size_t index) override {
    return {wave({1, 4, 4}, static_cast<double>(index)), torch::tensor(static_cast<int64_t>(index % 3))};
  }
  torch::optional<size_t> size() const override { return 10; }
};

struct Flip : data::transforms::TensorTransform<> {
  Tensor operator()(Tensor input) override { return input.flip(-1); }
};

namespace {

void train(Net& net, optim::Optimizer& optimizer, size_t workers) {
  auto set = Waves().map(Flip()).map(data::transforms::Normalize<>(0.1, 0.7)).map(data::transforms::Stack<>());
  const auto loader = data::make_data_loader<data::samplers::SequentialSampler>(
      std::move(set), data::DataLoaderOptions().batch_size(4).workers(workers).drop_last(workers > 0));
  optim::StepLR schedule(optimizer, 1, 0.5);
  for (int epoch = 0; epoch < 3; ++epoch) {
    for (auto& batch : *loader) {
      optimizer.zero_grad();
      const Tensor loss = nn::functional::cross_entropy(net(batch.data), batch.target);
      loss.backward();
      nn::utils::clip_grad_norm_(net->parameters(), 1);
      optimizer.step();
      report("  loss", loss);
    }
    schedule.step();
    std::cout << "  rate " << optimizer.param_groups()[0].options().get_lr() << '\n';
  }
}

void try_training() {
  Net net;
  fill_with_waves(*net);
  net->to(kCPU);
  optim::SGD sgd(net->parameters(), optim::SGDOptions(0.05).momentum(0.9));
  train(net, sgd, 0);

  std::stringstream weights;
  torch::save(net, weights);
  torch::save(sgd, "optimizer.pt");
  Net resumed;
  optim::SGD resumed_sgd(resumed->parameters(), optim::SGDOptions(0.0125).momentum(0.9));
  torch::load(resumed, weights);
  torch::load(resumed_sgd, "optimizer.pt");
  train(resumed, resumed_sgd, 3);
  static_cast<optim::SGDOptions&>(resumed_sgd.param_groups().front().options()).lr(0.5);

  optim::RMSprop rmsprop(resumed->heads->parameters(), optim::RMSpropOptions(0.01));
  optim::ReduceLROnPlateauScheduler plateau(rmsprop, optim::ReduceLROnPlateauScheduler::min, 0.5, 1);
  for (const float metric : {3.F, 3.F, 3.F, 1.F}) plateau.step(metric);
  train(resumed, rmsprop, 0);
  resumed->eval();
  const InferenceMode inference;
  const Tensor scores = resumed(wave({2, 1, 4, 4}));
  report(torch::str("eval ", scores.requires_grad(), resumed->body[1]->is_training()), scores);
}

void try_modules() {
  Net net;
  fill_with_waves(*net);
  for (const auto& item : net->named_parameters()) std::cout << item.key() << ' ';
  for (const auto& item : net->named_modules("net")) std::cout << item.key() << ' ';
  std::cout << net->parameters(false).size() << net->buffers().size() << net->children().size()
            << net->modules(false).size() << '\n';
  net->apply([](nn::Module& module) {
    if (auto* linear = module.as<nn::Linear>()) nn::init::constant_(linear->bias, linear->options.in_features());
  });
  report("by name", net->named_parameters()["heads.1.bias"] + net->named_parameters().find("heads.0.bias")->sum());
  net->body->replace_module("0", nn::Conv2d(1, 2, 3));
  net->body->register_module("spare", nn::Linear(1, 2));
  net->body->unregister_module("spare");
  net->body->register_module("spare", nn::Linear(3, 4));
  net->body->at<BlockImpl>(1).conv = net->body[1]->replace_module("conv", nn::Conv2d(2, 5, 1));
  const auto changed = net->named_parameters();
  std::cout << changed["body.0.weight"].sizes() << changed["body.spare.weight"].sizes()
            << changed["body.1.conv.weight"].sizes() << '\n';

  nn::Sequential blocks({{"first", Block(2)}, {"last", nn::Tanh()}});
  fill_with_waves(*blocks);
  nn::Sequential copy = std::dynamic_pointer_cast<nn::SequentialImpl>(blocks->clone());
  nn::init::zeros_(blocks->at<BlockImpl>(0).gain);
  report("clone", copy->forward(wave({1, 2, 3, 3})));
  report("original", blocks->forward(wave({1, 2, 3, 3})));
  report("several arguments", nn::Sequential(Pair(), std::make_shared<Sum>())->forward(wave({3}), 3.0));
  report("as a vector", nn::utils::parameters_to_vector(copy->parameters()));
  std::cout << Block(1, nn::Sequential(nn::Sigmoid())) << std::noboolalpha << '\n';  // libtorch leaves boolalpha on.

  report_refusal("an empty holder", [] { nn::Linear(nullptr)->parameters(); });
  report_refusal("a name twice", [&] { net->register_module("body", nn::ReLU()); });
  report_refusal("a name with a dot", [&] { net->register_parameter("a.b", torch::ones(1)); });
  report_refusal("a missing key", [&] { net->named_parameters()["nothing"]; });
  report_refusal("a clone of a plain module", [&] { net->clone(); });
  report_refusal("too few arguments", [] { nn::Sequential(Pair())->forward(wave({3})); });
  report_refusal("a false check", [] { TORCH_CHECK(torch::ones(2).numel() == 3, "it has ", 2); });
}

/// tare refuses this, and libtorch does it. Neither may lose the attention's own parameters.
bool replacing_in_attention_loses_parameters() try {
  nn::MultiheadAttention attention(4, 2);
  attention->register_module("gate", nn::Linear(4, 4));
  attention->replace_module("gate", nn::Linear(4, 1));
  return !attention->named_parameters().contains("out_proj.weight");
} catch (const c10::Error&) {
  return false;
}

void try_files_and_samplers() {
  torch::save(std::vector<Tensor>{wave({2}), torch::tensor({1, 2}, kInt)}, "tensors.pt");
  std::vector<Tensor> tensors;
  torch::load(tensors, "tensors.pt");
  std::cout << tensors.at(0) << '\n' << tensors.at(1) << '\n';

  serialize::OutputArchive whole;
  serialize::OutputArchive part;
  const nn::Linear layer(2, 2);
  layer->save(part);
  whole.write("layer", part);
  whole.write("epoch", torch::tensor(7));
  whole.save_to("archive.pt");
  serialize::InputArchive read;
  serialize::InputArchive read_part;
  read.load_from("archive.pt");
  read.read("layer", read_part);
  Tensor epoch;
  read.read("epoch", epoch);
  nn::Linear other(2, 2);
  other->load(read_part);
  std::cout << epoch.item<int>() << other->weight.equal(layer->weight) << other->weight.requires_grad() << '\n';
  report_refusal("the wrong file", [&] { torch::load(other, "tensors.pt"); });
  report_refusal("a missing file", [&] { torch::load(other, "nothing.pt"); });

  auto rows = data::datasets::TensorDataset(torch::arange(50)).map(data::transforms::Stack<data::TensorExample>());
  const auto shuffled = data::make_data_loader(std::move(rows), 20);
  std::vector<Tensor> batches;
  for (const auto& batch : *shuffled) batches.push_back(batch.data);
  const Tensor all = torch::cat(batches);
  std::cout << batches.size() << all.equal(torch::arange(50)) << std::get<0>(all.sort()).equal(torch::arange(50))
            << '\n';
  const auto unstacked = data::make_data_loader(Waves(), data::samplers::SequentialSampler(5), 2);
  for (std::vector<data::Example<>>& batch : *unstacked)
    std::cout << batch.size() << batch[0].target.item<int>() << ' ';
  std::cout << '\n';
}

}  // namespace

int main() {
  try_training();
  try_modules();
  std::cout << "loses parameters " << replacing_in_attention_loses_parameters() << '\n';
  try_files_and_samplers();
}
