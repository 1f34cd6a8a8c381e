// Predicts ratings by matrix factorisation. A batch reads a few rows of each table, so the tables
// get sparse gradients, and the optimiser touches only those rows.

#include "ratings.h"

namespace {

void run(const ratings::Settings& settings) {
  const ratings::Task task(settings, lacuna::Device(settings.device));
  lacuna::optim::Adagrad optimizer(task.model->parameters(), settings.rate);
  const auto batches = lacuna::data::make_data_loader(task.dataset(), ratings::Task::kBatchSize);
  lacuna::ProgressBar progress(static_cast<int64_t>(settings.epochs * batches->size()), "training");
  for (int epoch = 0; epoch < settings.epochs; ++epoch) {
    for (const auto& batch : *batches) {
      optimizer.zero_grad();
      const auto [error, loss] = task.model->losses(batch, settings.penalty);
      loss.backward();
      optimizer.step();
      progress.step(error);
    }
  }
  task.report();
}

}  // namespace

int main(int argc, char** argv) {
  ratings::Settings settings;
  CLI::App app("Trains a recommender with sparse embedding gradients.");
  settings.add_flags(app);
  CLI11_PARSE(app, argc, argv);
  try {
    run(settings);
  } catch (const std::exception& error) {
    fmt::print(stderr, "error: {}\n", error.what());
    return 1;
  }
}
