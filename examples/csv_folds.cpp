// k-fold cross-validation of a small classifier on a CSV file of your own, gaps and words included.
#include <atomic>
#include <future>
#include <iostream>

#include <CLI/CLI.hpp>

#include <tare/tare.hpp>

namespace data = tare::data;
namespace nn = tare::nn;
using tare::Tensor;

constexpr std::int64_t kMostWords = 50;

/// A column of zeros and ones for each of the commonest words. One that training sees only once can teach nothing.
Tensor one_hot_words(const Tensor& column, const Tensor& train_rows, std::int64_t words) {
  const Tensor seen = column.index({train_rows});
  const Tensor known = seen.index({~seen.isnan()}).to(tare::kInt64);
  const Tensor counts = tare::zeros(words, tare::kInt64).scatter_add(0, known, tare::ones_like(known));
  const auto [times, commonest] = counts.topk(std::min(words, kMostWords));
  return (column.unsqueeze(1) == commonest.index({times > 1})).to(tare::kFloat32);
}

/// A gap becomes 0, which is the mean.
Tensor standardised(const Tensor& column, const Tensor& train_rows) {
  const Tensor seen = column.index({train_rows});
  const Tensor known = seen.index({~seen.isnan()});
  return ((column - known.mean()) / known.std(/*unbiased=*/false)).nan_to_num(0, 0, 0).clamp(-10, 10).unsqueeze(1);
}

/// The inputs for all rows. They are prepared by the training rows alone, so that the others stay unseen.
Tensor inputs_for(const data::Table& table, const data::Fold& fold) {
  const Tensor train_rows = tare::tensor(fold.train);
  tare::Tensors parts;
  for (const Tensor& column : table.features.unbind(1)) {
    const auto words = table.categories.find(table.feature_names[parts.size()]);
    parts.push_back(words == table.categories.end() ? standardised(column, train_rows)
                                                    : one_hot_words(column, train_rows, std::ssize(words->second)));
  }
  return tare::cat(parts, 1);
}

/// All that it makes ends with the call, so each fold starts with an empty device.
double accuracy_of(const data::Table& table, const data::Fold& fold, int epochs, tare::Device device) {
  const data::TensorDataset rows(inputs_for(table, fold), table.labels);
  const auto [validation, labels] = rows.get_batch(fold.validation);

  nn::Sequential model{nn::Linear(validation.size(1), 64), nn::ReLU(), nn::Linear(64, std::ssize(table.classes))};
  model.to(device);
  tare::optim::AdamW optimizer(model.parameters(), 3e-3);
  const data::DataLoader loader(data::Subset(rows, fold.train), {.batch_size = 32, .shuffle = true});
  for (int epoch = 0; epoch < epochs; ++epoch) {
    for (const auto& [x, y] : loader) {
      optimizer.zero_grad();
      tare::cross_entropy_loss(model(x.to(device)), y.to(device)).backward();
      optimizer.step();
    }
  }
  const tare::NoGradGuard no_grad;
  return (model(validation.to(device)).argmax(1).cpu() == labels).to(tare::kFloat64).mean().item<double>();
}

void describe(const data::Table& table) {
  std::cout << table.features.size(0) << " rows, " << table.features.size(1) << " features, " << table.classes.size()
            << " classes:";
  for (std::size_t i = 0; i < std::min<std::size_t>(table.classes.size(), 10); ++i)
    std::cout << ' ' << table.classes[i];
  std::cout << (table.classes.size() > 10 ? " ...\n" : "\n");
  if (table.dropped_rows > 0) std::cout << table.dropped_rows << " more rows have no class, and are left out\n";
  std::cout << "In each fold, from its training rows alone, numbers are standardised.\n";
  for (std::int64_t i = 0; i < table.features.size(1); ++i) {
    const std::string& name = table.feature_names[i];
    const auto gaps = table.features.select(1, i).isnan().sum().item<std::int64_t>();
    const bool has_words = table.categories.contains(name);
    if (has_words) {
      std::cout << "  " << name << ": " << table.categories.at(name).size() << " different words; up to " << kMostWords
                << " that recur are one-hot encoded\n";
    }
    if (gaps > 0)
      std::cout << "  " << name << ": " << gaps << " missing, "
                << (has_words ? "encoded as none of the words\n" : "filled with the mean\n");
  }
}

int main(int argc, char** argv) try {
  std::string path;
  std::string label;
  std::vector<std::string> ignored;
  std::string device = tare::cuda::is_available() ? "cuda" : "sim";
  std::optional<std::int64_t> fold_count;
  int epochs = 30;
  int jobs = 1;
  data::CsvOptions options{.missing = data::Missing::AsNan, .encode_words = true};
  CLI::App app("Cross-validates a classifier on a table with a column of classes.");
  app.allow_windows_style_options(false);  // Or a path that begins with a slash would be taken for one.
  app.add_option("file", path)->required();
  app.add_option("--label", label, "The column to predict, by its name or its number from 0; by default the last");
  app.add_option("--ignore", ignored, "Columns that are no features, such as an id, by name or number");
  app.add_option("--header", options.header, "Whether the first row has names, if the file does not show it");
  app.add_option("--folds", fold_count, "By default 5");
  app.add_option("--epochs", epochs)->capture_default_str()->check(CLI::PositiveNumber);
  app.add_option("--jobs", jobs, "How many folds to run at once")->capture_default_str()->check(CLI::PositiveNumber);
  app.add_option("--device", device)->capture_default_str();
  CLI11_PARSE(app, argc, argv);

  options.ignore = {ignored.begin(), ignored.end()};
  if (!label.empty()) options.label = label;
  const data::Table table = data::read_csv(path, options);
  describe(table);
  const std::vector<data::Fold> folds = data::stratified_kfold(
      table.labels, fold_count.value_or(std::min<std::int64_t>(5, table.labels.size(0))), {.shuffle = true});

  // With one thread and one generator for each fold, the scores are the same however many run at once.
  tare::set_num_threads(1);
  std::vector<std::packaged_task<double()>> tasks;
  std::vector<std::future<double>> results;
  for (std::size_t i = 0; i < folds.size(); ++i) {
    tasks.emplace_back([&, i] {
      const tare::GeneratorGuard own_numbers(tare::Generator{i + 1});
      return accuracy_of(table, folds[i], epochs, device);
    });
    results.push_back(tasks.back().get_future());
  }
  std::atomic<std::size_t> next = 0;
  std::vector<std::future<void>> workers(std::min<std::size_t>(jobs, folds.size()));
  for (std::future<void>& worker : workers) {
    worker = std::async(std::launch::async, [&] {
      for (std::size_t i = next++; i < tasks.size(); i = next++) tasks[i]();
    });
  }

  std::vector<double> scores;
  for (std::future<double>& result : results) {
    scores.push_back(result.get());
    std::cout << "fold " << scores.size() << ": accuracy " << scores.back() << std::endl;
  }
  std::cout << "mean accuracy " << tare::tensor(scores).mean().item<float>() << " +- "
            << tare::tensor(scores).std().item<float>() << '\n';
} catch (const tare::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
