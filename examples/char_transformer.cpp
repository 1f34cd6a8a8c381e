// Trains a transformer to predict the next character of a text. Each position attends to a window
// of those before it, through a sparse mask.

#include <fmt/format.h>
#include <lacuna/lacuna.h>

#include <CLI/CLI.hpp>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <string>

namespace {

namespace nn = lacuna::nn;
namespace data = lacuna::data;
using lacuna::Tensor;

struct Settings {
  std::string text;
  std::string checkpoint;
  std::string device = "cpu";
  int64_t epochs = 2;
  int64_t length = 128;
  int64_t window = 16;
  int64_t width = 96;
  int64_t layers = 2;
  size_t batch = 8;
  double rate = 0.005;
  uint64_t seed = 0;
};

struct BlockImpl : nn::Module {
  explicit BlockImpl(int64_t width)
      : norm(register_module("norm", nn::LayerNorm(nn::LayerNormOptions({width})))),
        attention(register_module("attention", nn::MultiheadAttention(width, 4))),
        mlp(register_module("mlp", nn::Sequential(nn::LayerNorm(nn::LayerNormOptions({width})),
                                                  nn::Linear(width, 4 * width), nn::GELU(),
                                                  nn::Linear(4 * width, width)))) {}

  Tensor forward(Tensor x, const Tensor& mask) const {
    const Tensor normed = norm(x);
    x = x +
        std::get<0>(attention->forward(normed, normed, normed, {}, /*need_weights=*/false, mask));
    return x + mlp(x);
  }

  nn::LayerNorm norm;
  nn::MultiheadAttention attention;
  nn::Sequential mlp;
};
LACUNA_MODULE(Block);

struct Transformer : nn::Module {
  Transformer(int64_t characters, const Settings& settings)
      : embed(register_module("embed", nn::Embedding(characters, settings.width))),
        blocks(register_module("blocks", nn::ModuleList())),
        predict(register_module(
            "predict", nn::Sequential(nn::LayerNorm(nn::LayerNormOptions({settings.width})),
                                      nn::Linear(settings.width, characters)))) {
    for (int64_t i = 0; i < settings.layers; ++i) blocks->push_back(Block(settings.width));
    // The values of a floating mask are added to the scores. Favouring near characters is all that
    // the model is told about positions.
    const Tensor window = nn::causal_window_mask(settings.length, settings.window).to_sparse();
    mask = register_buffer("mask",
                           window.with_values((window.indices()[1] - window.indices()[0]) * 0.5));
  }

  /// From characters [batch, length] to the scores of the next ones, [length, batch, characters].
  Tensor forward(const Tensor& text) const {
    Tensor x = embed(text.t());
    for (const auto& block : *blocks) x = block->as<Block>()->forward(x, mask);
    return predict(x);
  }

  Tensor loss(const data::Example<>& batch) const {
    return nn::functional::cross_entropy(forward(batch.data).flatten(0, 1),
                                         batch.target.t().flatten());
  }

  nn::Embedding embed;
  nn::ModuleList blocks;
  nn::Sequential predict;
  Tensor mask;
};

/// Each byte of the file, numbered by its rank among those that occur.
Tensor read_characters(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::string text(std::istreambuf_iterator<char>(file), {});
  return std::get<1>(
      lacuna::unique(lacuna::from_blob(text.data(), std::ssize(text), lacuna::kUInt8), true, true));
}

/// Pieces of the text, each with the same piece one character later as its target.
data::Example<> pieces_of(const Tensor& text, int64_t length) {
  const int64_t count = (text.size(0) - 1) / length * length;
  LACUNA_CHECK(count > 0, "The text is too short for pieces of ", length, " characters.");
  return {text.narrow(0, 0, count).view({-1, length}), text.narrow(0, 1, count).view({-1, length})};
}

/// The loss of predicting from the last character alone, by counts that start at 1.
double bigram_loss(const data::Example<>& train, const data::Example<>& test, int64_t characters) {
  const Tensor counts = train.data.new_ones({characters, characters}, lacuna::kFloat64);
  counts.index_put_({train.data, train.target}, 1, /*accumulate=*/true);
  return -counts.log().log_softmax(1).index({test.data, test.target}).mean().item<double>();
}

double validation_loss(const Transformer& model, const data::Example<>& pieces) {
  const lacuna::NoGradGuard no_grad;
  const auto loader = data::make_data_loader<data::samplers::SequentialSampler>(
      data::TensorDataset(pieces.data, pieces.target), 32);
  double total = 0;
  for (const auto& batch : *loader)
    total += (model.loss(batch) * batch.data.size(0)).item<double>();
  return total / static_cast<double>(pieces.data.size(0));
}

void run(const Settings& settings) {
  lacuna::manual_seed(settings.seed);
  const lacuna::Device device(settings.device);
  const Tensor text = read_characters(settings.text).to(device);
  const int64_t split = text.size(0) * 9 / 10;
  const data::Example<> train = pieces_of(text.slice(0, 0, split), settings.length);
  const data::Example<> validation = pieces_of(text.slice(0, split), settings.length);
  const int64_t characters = text.max().item<int64_t>() + 1;

  Transformer model(characters, settings);
  model.to(device);
  const auto loader =
      data::make_data_loader(data::TensorDataset(train.data, train.target), settings.batch);
  const int64_t steps = settings.epochs * static_cast<int64_t>(loader->size());
  lacuna::optim::AdamW optimizer(model.parameters(), settings.rate);
  lacuna::optim::CosineAnnealingLR schedule(optimizer, steps);
  int64_t step = 0;

  lacuna::Checkpoint checkpoint;
  checkpoint.add("model", model).add("optimizer", optimizer).add("schedule", schedule);
  checkpoint.add("loader", *loader).add("step", step);
  if (std::filesystem::exists(settings.checkpoint)) checkpoint.load(settings.checkpoint);

  lacuna::ProgressBar progress(steps, lacuna::ProgressBarOptions().initial(step));
  while (step < steps) {
    for (const auto& batch : *loader) {
      optimizer.zero_grad();
      const Tensor loss = model.loss(batch);
      loss.backward();
      optimizer.step();
      schedule.step();
      progress.step(loss);
      ++step;
      if (!settings.checkpoint.empty() && (step % 200 == 0 || step == steps))
        checkpoint.save(settings.checkpoint);
    }
  }
  progress.finish();
  fmt::print("validation loss {:.6f}, against {:.3f} for a bigram model\n",
             validation_loss(model, validation), bigram_loss(train, validation, characters));
}

}  // namespace

int main(int argc, char** argv) {
  Settings settings;
  CLI::App app("Trains a character transformer with windowed sparse attention.");
  app.option_defaults()->always_capture_default();
  app.add_option("text", settings.text, "A text file; its last tenth is held out")
      ->required()
      ->check(CLI::ExistingFile);
  app.add_option("--checkpoint", settings.checkpoint,
                 "A file to save to, and to resume from if it exists");
  app.add_option("--device", settings.device, "cpu or cuda");
  app.add_option("--epochs", settings.epochs)->check(CLI::PositiveNumber);
  app.add_option("--length", settings.length, "Characters in a piece")->check(CLI::PositiveNumber);
  app.add_option("--window", settings.window, "Characters that each one attends to");
  app.add_option("--width", settings.width, "A multiple of the 4 heads");
  app.add_option("--layers", settings.layers);
  app.add_option("--batch", settings.batch)->check(CLI::PositiveNumber);
  app.add_option("--rate", settings.rate);
  app.add_option("--seed", settings.seed);
  CLI11_PARSE(app, argc, argv);
  try {
    run(settings);
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
