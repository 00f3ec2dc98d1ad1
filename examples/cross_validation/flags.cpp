#include "flags.hpp"

#include <cstdlib>

#include <CLI/CLI.hpp>

#include <tare/memory/bytes.hpp>
#include <tare/memory/cuda.hpp>

Flags parse_flags(int argc, char** argv) {
  Flags flags;
  std::string device = tare::cuda::is_available() ? "cuda" : "sim";
  std::string capacity = "224MiB";
  const auto at_least = [](int least) { return CLI::Range(least, 1000000000).description(""); };

  CLI::App app("Cross-validation on Fashion-MNIST that runs out of memory, and then does not.");
  app.allow_windows_style_options(false);  // Or a path that begins with a slash would be taken for one.
  app.option_defaults()->always_capture_default();
  app.add_option("--data", flags.data,
                 "The folder with train-images-idx3-ubyte and train-labels-idx1-ubyte, or their .gz");
  app.add_option("--folds", flags.folds, "Number of folds")->check(at_least(2));
  app.add_option("--epochs", flags.epochs, "Epochs in each fold")->check(at_least(1));
  app.add_option("--samples", flags.samples, "Use only this many images")->check(at_least(2));
  app.add_option("--batch-size", flags.batch_size, "Images in a batch")->check(at_least(1));
  app.add_option("--device", device, "sim, cpu or cuda");
  app.add_option("--capacity", capacity, "The device's memory, such as 512MiB or 2g");
  app.add_option("--seed", flags.seed, "For the folds, the weights and the order of batches");
  app.add_flag("--amp", flags.amp, "Train in mixed precision, with float16 and a GradScaler");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    std::exit(app.exit(error));
  }
  flags.device = tare::Device(device);
  flags.capacity = tare::memory::parse_bytes(capacity);
  return flags;
}
