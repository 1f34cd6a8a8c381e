// The recommender on several ranks: mpirun -n 2 distributed_recommender FILE. Each takes its share
// of every batch, and they exchange only the rows of the tables that the batch has read.

#include <lacuna/distributed.h>

#include "ratings.h"

namespace {

namespace dist = lacuna::distributed;

void run(const ratings::Settings& settings, const std::string& checkpoint_file) {
  const dist::ProcessGroup group;
  const ratings::Task task(settings, group.local_device(lacuna::Device(settings.device)));
  const dist::DistributedDataParallel model(task.model, group);
  lacuna::optim::Adagrad optimizer(model->parameters(), settings.rate);
  const auto batches = dist::make_data_loader(task.dataset(), dist::DistributedSampler(group),
                                              ratings::Task::kBatchSize);

  lacuna::Checkpoint checkpoint;
  checkpoint.add("model", task.model).add("optimizer", optimizer).add("batches", *batches);
  if (!checkpoint_file.empty()) dist::resume(group, checkpoint, checkpoint_file);
  while (batches->epoch() < settings.epochs) {
    for (const auto& [batch, count] : *batches) {
      optimizer.zero_grad();
      model.set_weight(count);
      model->losses(batch, settings.penalty).second.backward();
      optimizer.step();
    }
    if (!checkpoint_file.empty()) dist::save(group, checkpoint, checkpoint_file);
  }
  if (group.rank() == 0) task.report();
}

}  // namespace

int main(int argc, char** argv) {
  ratings::Settings settings;
  std::string checkpoint_file;
  CLI::App app("Trains a recommender on the ranks that mpirun starts.");
  settings.add_flags(app);
  app.add_option("--checkpoint", checkpoint_file, "Saved after each epoch, and resumed from");
  CLI11_PARSE(app, argc, argv);
  try {
    run(settings, checkpoint_file);
  } catch (const std::exception& error) {
    fmt::print(stderr, "error: {}\n", error.what());
    return 1;
  }
}
