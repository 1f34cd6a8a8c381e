#include <sched.h>
#include <unistd.h>

#include <cmath>
#include <filesystem>

#include "distributed/fixture.h"

namespace lacuna::test {
namespace {

using dist::ReduceOp;

constexpr std::array kLayouts = {kSparse, kSparseCsr, kSparseCsc, kSparseBsr, kSparseBsc};

class Collectives : public RankTest {
 protected:
  /// A matrix [rows, 6] that only the `seed` decides. For the seed 1 it is empty.
  Tensor matrix(int seed, Layout in_layout, int64_t rows = 4) const {
    const Tensor whole = dense(Array::integers({rows, 6}, -9, 9, seed));
    const bool is_blocked = in_layout == kSparseBsr || in_layout == kSparseBsc;
    return (whole * (whole.abs() > (seed == 1 ? 9 : 6)))
        .to_sparse(in_layout, is_blocked ? Shape{2, 2} : Shape());
  }
};
LACUNA_RANK_SUITE(Collectives);

TEST_P(Collectives, BroadcastOverwritesAnyDtypeAndStrides) {
  for (const ScalarType dtype : kAllDtypes) {
    for (const Strides strides : {Strides::Contiguous, Strides::Transposed, Strides::Sliced}) {
      const Tensor own = make_dense(Array::integers({3, 2}, 0, 1, rank), dtype, device(), strides);

      group.broadcast(own, 1);

      EXPECT_DENSE(own, Array::integers({3, 2}, 0, 1, 1), kExact) << dtype;
    }
  }
}

TEST_P(Collectives, BroadcastBringsThePattern) {
  for (const Layout in_layout : kLayouts) {
    for (const int src : {0, 1}) {
      const Tensor own = matrix(rank, in_layout);
      group.broadcast(own, src);
      EXPECT_TRUE(alike(own, matrix(src, in_layout))) << in_layout;
    }
  }
}

TEST_P(Collectives, BroadcastAndGatherKeepDuplicatesInTheirOrder) {
  const Tensor own = rank == 0 ? uncoalesced_u() : sparse({1, 1, _});

  const Tensors all = group.all_gather(own);
  group.broadcast(own);

  for (const Tensor& copy : {own, all[0]}) {
    EXPECT_DENSE(copy._indices(), {{1, 1, 0}});
    EXPECT_DENSE(copy._values(), {3, 4, 5});
  }
  EXPECT_SPARSE(all[1], {1, 1, _});
}

TEST_P(Collectives, AllReduceAppliesEachOp) {
  const auto reduced = [&](ReduceOp op) {
    const Tensor own = dense({{rank + 1, 0}, {-rank - 1, 0}}).select(1, 0);
    group.all_reduce(own, op);
    return own;
  };
  const int sum = ranks * (ranks + 1) / 2;
  const double factorial = std::tgamma(ranks + 1);

  EXPECT_DENSE(reduced(ReduceOp::SUM), {sum, -sum});
  EXPECT_DENSE(reduced(ReduceOp::AVG), {(ranks + 1) / 2.0, -(ranks + 1) / 2.0});
  EXPECT_DENSE(reduced(ReduceOp::PRODUCT), {factorial, ranks % 2 == 0 ? factorial : -factorial});
  EXPECT_DENSE(reduced(ReduceOp::MIN), {1, -ranks});
  EXPECT_DENSE(reduced(ReduceOp::MAX), {ranks, -1});
}

TEST_P(Collectives, AllReduceSumsEachDtypeAndCountsAsAWrite) {
  for (const ScalarType dtype : kAllDtypes) {
    const Tensor own = dense({1, 0, rank == 1}, dtype);
    const int64_t version = own._version();

    group.all_reduce(own);

    EXPECT_DENSE(own, {dtype == kBool ? 1 : ranks, 0, 1}) << dtype;
    EXPECT_GT(own._version(), version);
  }
}

TEST_P(Collectives, AllReduceRoundsNarrowFloatsOnce) {
  // The sum of two is beyond float16, and their mean is not.
  const Tensor own = dense(60000, kFloat16);
  group.all_reduce(own, ReduceOp::AVG);
  EXPECT_DENSE(own, 60000, kExact);
}

TEST_P(Collectives, AllReduceGivesAllRanksTheSameBitsAndAnyNaN) {
  const Tensor large = dense(Array::random({20001}, rank), kFloat32) / 3;
  const Tensor odd = dense({is_last ? kNaN : 1.0, rank == 0 ? kNaN : 1.0});

  group.all_reduce(large);
  group.all_reduce(odd, ReduceOp::MAX);

  EXPECT_TRUE(is_replicated(large));
  EXPECT_DENSE(odd, {kNaN, kNaN});
}

TEST_P(Collectives, AllReduceCombinesDifferentPatternsOnTheirUnion) {
  for (const Layout in_layout : kLayouts) {
    Tensor sum = matrix(0, in_layout);
    Tensor largest = sum;
    for (int other = 1; other < ranks; ++other) {
      sum = sum + matrix(other, in_layout);
      largest = maximum(largest, matrix(other, in_layout));
    }
    for (const auto& [op, expected] :
         {std::pair{ReduceOp::SUM, sum}, {ReduceOp::AVG, sum / ranks}, {ReduceOp::MAX, largest}}) {
      const Tensor own = matrix(rank, in_layout);
      group.all_reduce(own, op);
      EXPECT_TRUE(alike(own, expected)) << in_layout;
    }
  }
}

TEST_P(Collectives, AllReduceTakesDuplicatesDenseDimsAndBatches) {
  const Tensor repeated = uncoalesced_u();
  const Tensor rows = rank == 0 ? hybrid_y() : hybrid({{_, _}, {1, 1}, {_, _}});
  const auto batch_of = [&](int seed) {
    return stack({matrix(seed, kSparse), matrix(seed + 5, kSparse)}).to_sparse_csr();
  };
  const Tensor batch = batch_of(rank);
  Tensor batch_sum = batch_of(0);
  for (int other = 1; other < ranks; ++other) batch_sum = batch_sum + batch_of(other);

  for (const Tensor& own : {repeated, rows, batch}) group.all_reduce(own);

  EXPECT_SPARSE(repeated.coalesce(), {5 * ranks, 7 * ranks, _});
  EXPECT_DENSE(repeated._values().slice(0, 0, 2), {3.5 * ranks - 0.5, 3.5 * ranks + 0.5});
  EXPECT_SPARSE(rows, Array({{1, 2}, {ranks - 1, ranks - 1}, {3, 5}}).as_sparse(1));
  EXPECT_TRUE(alike(batch, batch_sum));
}

TEST_P(Collectives, SparseTensorsSendValuesOnOnePatternAndEntriesOnMany) {
  constexpr int64_t kSize = 1'000'000'000;
  constexpr int64_t kEntries = 5000;
  const auto diagonal = [&](int64_t shift) {
    const Tensor at = arange(kEntries, on(kInt64)) * 1000;
    return sparse_coo_tensor(stack({at, at + shift}), ones({kEntries}, on(kFloat32)),
                             {kSize, kSize})
        .coalesce();
  };
  const Tensor same = diagonal(0);
  const Tensor own = diagonal(rank);
  const int64_t values = 4 * kEntries;
  const int64_t indices = 16 * kEntries;

  EXPECT_NEAR(bytes_received([&] { group.all_reduce(same); }), 2.0 * values * (ranks - 1) / ranks,
              kOverhead);
  EXPECT_NEAR(bytes_received([&] { group.broadcast(same); }), rank == 0 ? 0 : values, kOverhead);
  EXPECT_NEAR(bytes_received([&] { group.all_gather(same); }), values * (ranks - 1), kOverhead);
  EXPECT_NEAR(bytes_received([&] { group.all_reduce(own); }), (values + indices) * (ranks - 1),
              kOverhead);
  EXPECT_EQ(same.values().sum().item<int64_t>(), kEntries * ranks);
  EXPECT_EQ(own._nnz(), kEntries * ranks);
}

TEST_P(Collectives, AllGatherTakesAnyNumberOfRows) {
  const Tensors numbers = group.all_gather(dense(rank));
  const Tensors blocks = group.all_gather(dense(Array::random({2, rank}, rank)).t());
  for (int other = 0; other < ranks; ++other) {
    EXPECT_DENSE(numbers.at(other), other);
    EXPECT_DENSE(blocks.at(other).t(), Array::random({2, other}, other));
  }
  for (const Layout in_layout : kLayouts) {
    const Tensors differing = group.all_gather(matrix(rank + 2, in_layout, 2 * rank));
    const Tensors scaled = group.all_gather(matrix(0, in_layout) * (rank + 1));
    for (int other = 0; other < ranks; ++other) {
      EXPECT_TRUE(alike(differing.at(other), matrix(other + 2, in_layout, 2 * other))) << in_layout;
      EXPECT_TRUE(alike(scaled.at(other), matrix(0, in_layout) * (other + 1))) << in_layout;
    }
  }
}

TEST_P(Collectives, AllToAllDeliversEachRanksOwn) {
  for (const Layout in_layout : {kStrided, kSparse, kSparseBsc}) {
    const auto letter = [&](int from, int to) {
      const Tensor sent = matrix(3 * from + to, in_layout == kStrided ? kSparse : in_layout,
                                 2 * ((from + 2 * to) % 3));
      return in_layout == kStrided ? sent.to_dense() : sent;
    };
    Tensors outgoing;
    for (int to = 0; to < ranks; ++to) outgoing.push_back(letter(rank, to));

    const Tensors incoming = group.all_to_all(outgoing);

    for (int from = 0; from < ranks; ++from)
      EXPECT_TRUE(alike(incoming.at(from), letter(from, rank))) << in_layout;
  }
}

TEST_P(Collectives, DisagreementRaisesOnAllRanksAndChangesNothing) {
  const Tensor own = dense({1, 2});
  const auto or_last = [&](const Tensor& odd) { return is_last ? odd : own; };

  EXPECT_RAISES(group.all_reduce(or_last(dense({1, 2, 3}))), "disagree", "[2]", "[3]");
  EXPECT_RAISES(group.all_reduce(or_last(own.to(kFloat32))), "float64", "float32");
  EXPECT_RAISES(group.all_reduce(or_last(own.to_sparse())), "disagree", "dense dims");
  EXPECT_RAISES(group.all_reduce(own, is_last ? ReduceOp::MAX : ReduceOp::SUM), "MAX", "SUM");
  EXPECT_RAISES(group.all_gather(or_last(own.unsqueeze(0))), "[*]", "[*, 2]");
  EXPECT_RAISES(group.broadcast(own, rank), "from rank 0", "from rank 1");
  EXPECT_RAISES(is_last ? group.barrier() : group.broadcast(own), "barrier", "broadcast");
  if (device().is_cuda()) {
    EXPECT_RAISES(group.all_reduce(or_last(own.cpu())), "on cuda", "on cpu");
  }

  group.all_reduce(own);
  EXPECT_DENSE(own, {ranks, 2 * ranks});
}

TEST_P(Collectives, BadArgumentOnOneRankRaisesOnAll) {
  const Tensor own = dense({1, 2});

  EXPECT_RAISES(group.all_reduce(is_last ? Tensor() : own), "all_reduce", "undefined");
  EXPECT_RAISES(group.all_gather(is_last ? leaf({1, 2}) : own), "requires grad", "detach()");
  EXPECT_RAISES(group.broadcast(own, is_last ? ranks : 0), "src is");
  EXPECT_RAISES(group.all_to_all(Tensors(is_last ? 1 : ranks, own)), "1 tensors for");
  EXPECT_RAISES(group.all_reduce(longs({1}), ReduceOp::AVG), "floating");

  group.all_reduce(own);
  EXPECT_DENSE(own, {ranks, 2 * ranks});
}

TEST_P(Collectives, TargetThatCannotBeWrittenRaisesOnAll) {
  const Tensor target = is_last ? ones({1}, on()).expand({2}) : ones({2}, on());

  EXPECT_RAISES(group.all_reduce(target), "all_reduce", "share memory");
  EXPECT_RAISES(group.broadcast(target), "broadcast", "share memory");

  EXPECT_DENSE(target, {1, 1});
}

TEST_P(Collectives, TogetherRaisesOnAllWhereverOneFails) {
  for (const int fails_at : {0, 1}) {
    const auto work = [&] {
      if (is_last && fails_at == 0) throw Error("no disk");
      group.barrier();
      if (is_last && fails_at == 1) throw Error("no disk");
    };
    EXPECT_RAISES(group.together("step", work), "no disk");
  }
  group.barrier();
}

TEST_P(Collectives, RefuseASecondGpuAndACapture) {
  if (!device().is_cuda()) return;
  const Tensor own = dense({1});
  group.all_reduce(own);

  EXPECT_RAISES(cuda::CUDAGraph().capture([&] { group.all_reduce(own); }), "CUDAGraph");
  if (cuda::device_count() > 1) {
    EXPECT_RAISES(group.all_reduce(own.to(Device(kCUDA, 1))), "a rank for each GPU");
  }
}

class Job : public RankTest {};
INSTANTIATE_TEST_SUITE_P(, Job, testing::Values(devices()[0]), testing::PrintToStringParamName());

TEST_P(Job, SharesTheCores) {
  cpu_set_t cores;
  sched_getaffinity(0, sizeof(cores), &cores);
  EXPECT_LE(get_num_threads(), std::max(CPU_COUNT(&cores) / ranks, 1));
  EXPECT_EQ(group.local_rank(), rank);
}

TEST_P(Job, SamplerDealsOutTheBatchesOfOneProcess) {
  const data::TensorDataset samples(arange(15));
  const auto whole = data::make_data_loader(samples, 7);
  // Rank 0's seed counts.
  manual_seed(rank);
  const auto shares = dist::make_data_loader(samples, dist::DistributedSampler(group), 7);

  for (int epoch = 0; epoch < 2; ++epoch) {
    auto expected = whole->begin();
    for (const auto& [batch, count] : *shares) {
      EXPECT_EQ(batch.data.size(0), std::max<int64_t>(count, 1));
      EXPECT_LT(std::abs(count * ranks - expected->data.size(0)), ranks);
      EXPECT_TRUE(alike(cat(group.all_gather(batch.data.slice(0, 0, count))), expected->data));
      ++expected;
    }
    EXPECT_EQ(expected, whole->end());
  }
}

TEST_P(Job, SamplerDrawsOtherNoiseOnEachRank) {
  struct Noise : data::BatchDataset<Noise, Tensor> {
    Tensor get_batch(ArrayRef<size_t>) override { return rand({4}); }
    std::optional<size_t> size() const override { return 6; }
  };
  const auto shares = dist::make_data_loader(Noise(), dist::DistributedSampler(group), 6);
  EXPECT_FALSE(is_replicated(shares->begin()->batch));
}

TEST_P(Job, SamplerRefusesDatasetsThatDiffer) {
  const data::TensorDataset samples(arange(10 + rank));
  EXPECT_RAISES(dist::make_data_loader(samples, dist::DistributedSampler(group), 4), "10 samples",
                "11 samples");
}

TEST_P(Job, CheckpointsFailOnAllRanksOrNone) {
  const Tensor process = tensor(getpid());
  group.broadcast(process);
  const std::filesystem::path folder =
      testing::TempDir() + "lacuna_ranks_" + std::to_string(process.item<int>());
  int step = 3;
  Checkpoint checkpoint;
  checkpoint.add("step", step);

  EXPECT_FALSE(dist::resume(group, checkpoint, folder / "a"));
  EXPECT_RAISES(dist::save(group, checkpoint, folder / "a"), "Checkpoint::save");
  group.together("mkdir", [&] { std::filesystem::create_directories(folder); });
  manual_seed(rank);
  dist::save(group, checkpoint, folder / "a");
  dist::save(group, checkpoint, folder / "b");
  EXPECT_RAISES(dist::resume(group, checkpoint, folder / (is_last ? "c" : "a")), "without a file");
  EXPECT_RAISES(dist::resume(group, checkpoint, folder / (is_last ? "b" : "a")), "stamp");
  step = 0;
  manual_seed(99);
  EXPECT_TRUE(dist::resume(group, checkpoint, folder / "a"));

  EXPECT_EQ(step, 3);
  EXPECT_EQ(get_rng_state().seed, rank);
  if (rank == 0) std::filesystem::remove_all(folder);
}

}  // namespace
}  // namespace lacuna::test
