// The emulated GPU runs a stream only when something waits for it, so there these tests fail if a
// wait is missing. A real GPU may be quick enough to hide that.

#include <thread>

#include "harness/fixture.h"

namespace lacuna::test {
namespace {

using cuda::CUDAEvent;
using cuda::CUDAStream;
using cuda::CUDAStreamGuard;

int64_t waits_in(const std::function<void()>& work) {
  const int64_t before = cuda::activity().synchronizations;
  work();
  return cuda::activity().synchronizations - before;
}

LACUNA_SUITE(Streams, std::vector{devices().back()});

TEST_P(Streams, AreCurrentForOneScopeAndOneThread) {
  const CUDAStream side = cuda::getStreamFromPool();
  {
    const CUDAStreamGuard guard(side);
    EXPECT_TRUE(cuda::getCurrentCUDAStream() == side);
    std::thread([] { EXPECT_EQ(cuda::getCurrentCUDAStream().id(), 0); }).join();
  }
  EXPECT_TRUE(cuda::getCurrentCUDAStream() == cuda::getDefaultCUDAStream());
  EXPECT_TRUE(cuda::getStreamFromPool() != side);
  EXPECT_RAISES(cuda::getStreamFromPool(false, 99), "cuda:99");
  EXPECT_RAISES(cuda::CUDAGuard(Device(kCPU)), "CUDAGuard", "cpu");
}

TEST_P(Streams, AreOrderedByEventsWithoutTheHost) {
  const CUDAStream side = cuda::getStreamFromPool(true);
  const Tensor x = dense({1, 2});
  Tensor y;

  const int64_t waits = waits_in([&] {
    x.mul_(10);
    side.wait_stream(cuda::getCurrentCUDAStream());
    CUDAEvent done;
    {
      const CUDAStreamGuard guard(side);
      x.add_(1);
      done.record();
    }
    done.block(cuda::getCurrentCUDAStream());
    y = -x;
  });

  EXPECT_EQ(waits, 0);
  EXPECT_DENSE(y, {-11, -21});
}

TEST_P(Streams, CanBePolledAndTimed) {
  CUDAEvent start(cuda::kEventTimed);
  CUDAEvent end(cuda::kEventTimed);
  EXPECT_TRUE(end.query());
  EXPECT_RAISES(start.elapsed_time(end), "elapsed_time", "record()");
  EXPECT_RAISES(start.elapsed_time(CUDAEvent()), "elapsed_time", "kEventTimed");

  start.record();
  ones({100}, on()).exp();
  end.record();
  while (!cuda::getCurrentCUDAStream().query()) std::this_thread::yield();

  EXPECT_TRUE(end.query());
  EXPECT_GE(start.elapsed_time(end), 0);
}

TEST_P(Streams, DoNotReuseEachOthersFreedMemory) {
  const CUDAStream side = cuda::getStreamFromPool();
  const void* freed = ones({300}, on()).data_ptr();
  {
    const CUDAStreamGuard guard(side);
    EXPECT_NE(empty({300}, on()).data_ptr(), freed);
  }
  EXPECT_EQ(empty({300}, on()).data_ptr(), freed);
}

TEST_P(Streams, KeepARecordedTensorsMemoryUntilTheyHavePassedIt) {
  const CUDAStream side = cuda::getStreamFromPool();
  empty_cache(device());
  Tensor x = full({500}, 3, on());
  const void* address = x.data_ptr();
  side.wait_stream(cuda::getCurrentCUDAStream());
  Tensor total;
  {
    const CUDAStreamGuard guard(side);
    total = x.sum();
  }

  x.record_stream(side);
  x.reset();
  const Tensor other = zeros({500}, on());
  cuda::getCurrentCUDAStream().synchronize();
  side.synchronize();

  EXPECT_EQ(total.item<double>(), 1500);
  EXPECT_TRUE(other.data_ptr() == address || empty({500}, on()).data_ptr() == address);
  EXPECT_RAISES(matrix_a().record_stream(side), "record_stream", "dense");
}

TEST_P(Streams, AllGiveUpTheirCachesBeforeMemoryRunsOut) {
  {
    const CUDAStreamGuard guard(cuda::getStreamFromPool());
    empty({1 << 16}, on());
  }
  ASSERT_GE(memory_stats(device()).cached, 8U << 16U);

  EXPECT_RAISES(empty({int64_t{1} << 44}, on()), "Out of memory", "cuda");

  EXPECT_EQ(memory_stats(device()).cached, 0U);
  EXPECT_DENSE(ones({2}, on()) + 1, {2, 2});
}

LACUNA_SUITE(Transfers, std::vector{devices().back()});

TEST_P(Transfers, PinOnRequest) {
  const Tensor plain = tensor({1.0, 2.0});
  const Tensor pinned = plain.pin_memory();

  EXPECT_FALSE(plain.is_pinned());
  EXPECT_TRUE(pinned[1].is_pinned() && equal(pinned, plain));
  EXPECT_TRUE(pinned.pin_memory().is_same(pinned));
  EXPECT_TRUE(zeros({2}, TensorOptions().pinned_memory(true)).is_pinned());
  EXPECT_RAISES(dense({1}).pin_memory(), "pin_memory", "cuda");
  EXPECT_RAISES(zeros({2}, on().pinned_memory(true)), "pinned", "cuda");
}

TEST_P(Transfers, DoNotBlockWithPinnedMemory) {
  const Tensor host = tensor({{1.0, 2.0}, {3.0, 4.0}}).pin_memory();
  const Tensor target = empty({3, 2, 2}, on());
  Tensor back;

  const int64_t waits = waits_in([&] {
    target.copy_(host.t(), true);
    back = (host.to(device(), true) + target[2]).to(kCPU, true);
  });
  cuda::synchronize();

  EXPECT_EQ(waits, 0);
  EXPECT_TRUE(back.is_pinned());
  EXPECT_TRUE(matches(read(back), {{2, 5}, {5, 8}}, tolerance_of(kFloat64)));
  EXPECT_EQ(waits_in([&] { host.to(device()); }), 1);
}

TEST_P(Transfers, OutliveTheirSourceOnTheHost) {
  Tensors arrived;
  for (int i = 0; i < 3; ++i) {
    arrived.push_back(full({1}, i, kFloat64).pin_memory().to(device(), true));
    arrived.push_back(full({1}, 10 + i, kFloat64).to(device(), true));
  }

  EXPECT_DENSE(cat(arrived), {0, 10, 1, 11, 2, 12});
}

TEST_P(Transfers, KeepChannelsLast) {
  constexpr MemoryFormat kLast = MemoryFormat::ChannelsLast;
  const Tensor images = randn({4, 6, 4, 5}).contiguous(kLast).requires_grad_();
  const auto last_gpu = static_cast<int64_t>(cuda::device_count()) - 1;
  EXPECT_TRUE(images.cuda().is_contiguous(kLast) && images.cuda().cpu().is_contiguous(kLast));

  for (int64_t dim = 0; dim < 4; ++dim) {
    const Tensors chunks = cuda::scatter(images, {0, last_gpu}, std::nullopt, dim);
    EXPECT_EQ(chunks[1].device().index(), last_gpu);
    for (const Tensor& chunk : chunks) EXPECT_TRUE(chunk.is_contiguous(kLast));
    for (const int destination : {-1, 0}) {
      const Tensor whole = cuda::gather(chunks, dim, destination);
      EXPECT_TRUE(whole.is_contiguous(kLast) && equal(whole.cpu(), images));
      EXPECT_TRUE(equal(autograd::grad({whole}, {images}, {whole}, true)[0], images));
    }
  }
}

TEST_P(Transfers, BetweenGpusFollowBothStreams) {
  if (cuda::device_count() < 2) GTEST_SKIP() << "it needs two GPUs";
  const Tensor x = dense({1, 2});
  Tensor there;
  {
    const cuda::CUDAGuard guard(1);
    there = zeros({2}, TensorOptions(kFloat64).device(kCUDA));
  }
  EXPECT_EQ(there.device().index(), 1);
  EXPECT_EQ(cuda::current_device(), 0);

  EXPECT_EQ(waits_in([&] { there.copy_(x * 2).add_(1); }), 0);

  EXPECT_EQ(there.sum().item<double>(), 8);
}

LACUNA_SUITE(BadIndices, std::vector{devices().back()});

TEST_P(BadIndices, RaiseOnceAtTheNextWaitAndLeaveTheGpuUsable) {
  namespace F = nn::functional;
  const Tensor x = matrix_x().requires_grad_();
  // So far out that a kernel which followed it would fault.
  const Tensor index = longs({1, 0x1p40, 0});
  const Tensor offsets = longs({0, 0x1p30});
  const Tensor rows = longs({0, 1, 2});
  const std::vector<std::pair<const char*, std::function<Tensor()>>> ops = {
      {"index_select", [&] { return x.index_select(0, index); }},
      {"gather", [&] { return x.gather(0, index.unsqueeze(1)); }},
      {"index_add", [&] { return x.index_add(0, index, x); }},
      {"scatter_add", [&] { return x.scatter_add(0, index.unsqueeze(1), x); }},
      {"index", [&] { return x.index({-index}); }},
      {"embedding", [&] { return embedding(x, index); }},
      {"offsets", [&] { return embedding_bag(x, rows, offsets, {}); }},
      {"segment_mean", [&] { return sparse::segment_mean(x, index, 2); }},
      {"cross_entropy", [&] { return F::cross_entropy(x, index); }},
      {"nll_loss", [&] { return F::nll_loss(x, index); }}};

  for (const auto& op : ops) {
    SCOPED_TRACE(op.first);
    EXPECT_EQ(waits_in([&] { op.second().sum().backward(); }), 0);
    EXPECT_RAISES(x.sum().item(), op.first);
    EXPECT_EQ(x.sum().item<double>(), 21);
  }
}

TEST_P(BadIndices, ChangeNoParameterBufferOrAverageBeforeTheyAreReported) {
  nn::Sequential model(nn::Embedding(3, 2), nn::BatchNorm1d(2));
  model->to(device(), kFloat64);
  const Tensor by_hand = leaf({{1, 2}, {3, 4}, {5, 6}});
  optim::Adam adam(model->parameters());
  const auto step = [&](const Tensor& ids) {
    adam.zero_grad();
    (model->forward(ids) * by_hand.index_select(0, ids)).square().sum().backward();
    adam.step();
    by_hand.data().sub_(by_hand.grad(), 1e-3);
    by_hand.data().index_add_(0, ids, ones({2, 2}, on()));
    by_hand.data().copy_(by_hand.data() * 0.5);
  };
  const auto everything = [&] {
    Tensors all = {by_hand.detach().flatten()};
    for (const Tensor& tensor : model->state_dict().values())
      all.push_back(tensor.detach().flatten());
    for (const auto& item : adam.state_dict()) {
      if (item->is_cuda()) all.push_back(item->flatten());
    }
    return read(cat(all));
  };
  const Tensor good = longs({2, 1});
  const Tensor bad = longs({2, 3});
  step(good);
  const Array before = everything();

  step(bad);
  step(good);

  EXPECT_RAISES(cuda::synchronize(), "is 3", "out of range");
  EXPECT_TRUE(matches(everything(), before, kExact));
  step(good);
  EXPECT_FALSE(matches(everything(), before, kExact));
}

TEST_P(BadIndices, AreReportedFirstComeAndByConstructorsAtOnce) {
  const Tensor x = matrix_x();
  const Tensor seven = longs({0, 7});
  const Tensor nine = longs({9});

  x.index_select(0, seven);
  x.index_select(1, nine);

  EXPECT_RAISES(cuda::getCurrentCUDAStream().synchronize(), "index[1] is 7", "dim 0 of size 3");
  EXPECT_THROW(sparse_coo_tensor(nine.unsqueeze(0), ones({1}, on()), {3}), Error);
}

}  // namespace
}  // namespace lacuna::test
