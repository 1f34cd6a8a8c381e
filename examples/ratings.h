#pragma once

// What the recommender is, whether one process trains it or several.

#include <fmt/format.h>
#include <lacuna/lacuna.h>

#include <CLI/CLI.hpp>
#include <cinttypes>
#include <cstdio>
#include <fstream>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace ratings {

namespace nn = lacuna::nn;
using lacuna::Tensor;

struct Settings {
  void add_flags(CLI::App& app) {
    app.option_defaults()->always_capture_default();
    app.add_option("file", file, "Lines of user::item::rating")
        ->required()
        ->check(CLI::ExistingFile);
    app.add_option("--device", device, "cpu, cuda or cuda:N");
    app.add_option("--epochs", epochs, "Passes over the training set")
        ->check(CLI::Range(1, 1000000));
    app.add_option("--factors", factors, "Numbers for each user and item, besides a bias")
        ->check(CLI::Range(0, 4096));
    app.add_option("--rate", rate, "Adagrad's learning rate");
    app.add_option("--penalty", penalty, "The weight of the factors' squared length");
    app.add_option("--seed", seed, "The random seed");
  }

  std::string file;
  std::string device = "cpu";
  int epochs = 10;
  int64_t factors = 32;
  double rate = 0.2;
  double penalty = 0.4;
  uint64_t seed = 0;
};

struct Ratings {
  Ratings at(const Tensor& rows) const {
    return {pairs.index_select(0, rows), scores.index_select(0, rows)};
  }

  /// [count, 2]: a user and an item, each numbered from 0.
  Tensor pairs;
  Tensor scores;
};

/// Reads lines of `user::item::rating`, as in MovieTweetings and MovieLens.
inline Ratings read_ratings(const std::string& path, lacuna::Device device) {
  std::ifstream file(path);
  std::vector<int64_t> users;
  std::vector<int64_t> items;
  std::vector<float> scores;
  for (std::string line; std::getline(file, line);) {
    if (std::sscanf(line.c_str(), "%" SCNd64 "::%" SCNd64 "::%f", &users.emplace_back(),
                    &items.emplace_back(), &scores.emplace_back()) != 3)
      throw std::runtime_error(
          fmt::format("{}:{}: expected user::item::rating.", path, users.size()));
  }
  if (scores.size() < 10) throw std::runtime_error(path + ": it needs at least ten ratings.");
  const auto renumbered = [&](const std::vector<int64_t>& ids) {
    return std::get<1>(lacuna::unique(lacuna::tensor(ids, device), true, true));
  };
  return {lacuna::stack({renumbered(users), renumbered(items)}, 1), lacuna::tensor(scores, device)};
}

/// A rating is the mean, plus a bias of the user and of the item, plus the dot product of their
/// factors. Column 0 of each table is the bias.
struct Recommender : nn::Module {
  Recommender(int64_t user_count, int64_t item_count, int64_t factors, double mean_score)
      : users(register_module("users", table(user_count, 1 + factors))),
        items(register_module("items", table(item_count, 1 + factors))),
        mean(mean_score) {}

  static nn::Embedding table(int64_t rows, int64_t width) {
    nn::Embedding embedding(nn::EmbeddingOptions(rows, width).sparse(true));
    nn::init::normal_(embedding->weight, 0, 0.01);
    return embedding;
  }

  /// The predictions, and the mean squared length of the factors behind them.
  std::pair<Tensor, Tensor> forward(const Tensor& pairs) const {
    const Tensor user = users(pairs.select(1, 0));
    const Tensor item = items(pairs.select(1, 1));
    const Tensor taste = user.slice(1, 1);
    const Tensor traits = item.slice(1, 1);
    return {mean + (user + item).select(1, 0) + (taste * traits).sum(1),
            (taste.square() + traits.square()).sum(1).mean()};
  }

  /// The error, and the loss. Weight decay would touch every row; this penalty reaches only the
  /// rows seen.
  std::pair<Tensor, Tensor> losses(const lacuna::data::Example<>& batch, double penalty) const {
    const auto [predicted, length] = forward(batch.data);
    const Tensor error = nn::functional::mse_loss(predicted, batch.target);
    return {error, error + penalty * length};
  }

  nn::Embedding users;
  nn::Embedding items;
  double mean;
};

/// The ratings, of which a tenth is held out, and an untrained model for them.
struct Task {
  static constexpr size_t kBatchSize = 512;

  Task(const Settings& settings, lacuna::Device device) {
    lacuna::manual_seed(settings.seed);
    const Ratings all = read_ratings(settings.file, device);
    const Tensor counts = all.pairs.amax({0}) + 1;
    const Tensor order = lacuna::randperm(all.scores.size(0), device);
    test = all.at(order.slice(0, 0, order.size(0) / 10));
    train = all.at(order.slice(0, order.size(0) / 10));
    model = std::make_shared<Recommender>(counts[0].item<int64_t>(), counts[1].item<int64_t>(),
                                          settings.factors, train.scores.mean().item<double>());
    model->to(device);
  }

  lacuna::data::TensorDataset dataset() const {
    return lacuna::data::TensorDataset(train.pairs, train.scores);
  }

  /// Prints the held-out error of the model, and of two baselines.
  void report() const {
    const lacuna::NoGradGuard no_grad;
    const auto print = [&](const char* name, const Tensor& predicted) {
      fmt::print("{}: held-out RMSE {:.3f}\n", name,
                 nn::functional::mse_loss(predicted, test.scores).sqrt().item<double>());
    };
    const double mean = model->mean;
    // An item that nobody has rated yet gets the global mean.
    const Tensor item_means =
        mean + lacuna::sparse::segment_mean(train.scores - mean, train.pairs.select(1, 1),
                                            model->items->weight.size(0));
    print("global mean", lacuna::full_like(test.scores, mean));
    print("item mean", item_means.index_select(0, test.pairs.select(1, 1)));
    print("factorisation", model->forward(test.pairs).first);
  }

  Ratings train;
  Ratings test;
  std::shared_ptr<Recommender> model;
};

}  // namespace ratings
