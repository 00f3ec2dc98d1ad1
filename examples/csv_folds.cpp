// k-fold cross-validation of a small classifier on a CSV file of your own.
#include <iostream>

#include <CLI/CLI.hpp>

#include <tare/tare.hpp>

namespace data = tare::data;
namespace nn = tare::nn;
using tare::Tensor;

/// All that it makes ends with the call, so each fold starts with an empty device.
double accuracy_of(const data::Table& table, const data::Fold& fold, int epochs, tare::Device device) {
  const data::TensorDataset rows(table.features, table.labels);
  const auto [train, train_labels] = rows.get_batch(fold.train);
  const auto [validation, labels] = rows.get_batch(fold.validation);
  // By the training rows alone, so that the others stay unseen.
  const Tensor mean = train.mean(0);
  const Tensor spread = train.std(0, /*unbiased=*/false).clamp_min(1e-12);
  const auto scaled = [&](const Tensor& x) { return ((x - mean) / spread).clamp(-10, 10).to(device); };

  nn::Sequential model{nn::Linear(train.size(1), 64), nn::ReLU(), nn::Linear(64, std::ssize(table.classes))};
  model.to(device);
  tare::optim::AdamW optimizer(model.parameters(), 3e-3);
  const data::DataLoader loader(data::TensorDataset(train, train_labels), {.batch_size = 32, .shuffle = true});
  for (int epoch = 0; epoch < epochs; ++epoch) {
    for (const auto& [x, y] : loader) {
      optimizer.zero_grad();
      tare::cross_entropy_loss(model(scaled(x)), y.to(device)).backward();
      optimizer.step();
    }
  }
  const tare::NoGradGuard no_grad;
  return (model(scaled(validation)).argmax(1).cpu() == labels).to(tare::kFloat64).mean().item<double>();
}

int main(int argc, char** argv) try {
  std::string path;
  std::string label;
  std::vector<std::string> ignored;
  std::string device = tare::cuda::is_available() ? "cuda" : "sim";
  int folds = 5;
  int epochs = 30;
  CLI::App app("Cross-validates a classifier on a table of numbers with a column of classes.");
  app.add_option("file", path)->required();
  app.add_option("--label", label, "The name of the column to predict; by default the last");
  app.add_option("--ignore", ignored, "Columns that are no features, such as an id");
  app.add_option("--folds", folds)->capture_default_str();
  app.add_option("--epochs", epochs)->capture_default_str()->check(CLI::PositiveNumber);
  app.add_option("--device", device)->capture_default_str();
  CLI11_PARSE(app, argc, argv);

  data::CsvOptions options{.ignore = {ignored.begin(), ignored.end()}};
  if (!label.empty()) options.label = label;
  const data::Table table = data::read_csv(path, options);
  std::cout << table.features.size(0) << " rows, " << table.features.size(1) << " features, " << table.classes.size()
            << " classes\n";

  std::vector<double> scores;
  for (const data::Fold& fold : data::stratified_kfold(table.labels, folds, {.shuffle = true})) {
    scores.push_back(accuracy_of(table, fold, epochs, device));
    std::cout << "fold " << scores.size() << ": accuracy " << scores.back() << std::endl;
  }
  std::cout << "mean accuracy " << tare::tensor(scores).mean().item<float>() << " +- "
            << tare::tensor(scores).std().item<float>() << '\n';
} catch (const tare::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
