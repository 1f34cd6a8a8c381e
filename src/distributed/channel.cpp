#include "distributed/channel.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <optional>
#include <utility>

#include "lacuna/autograd/grad_mode.h"
#include "lacuna/core/runtime.h"
#include "lacuna/cuda.h"
#include "support/check.h"

namespace lacuna::distributed {

/// What a rank tells all the others before anything else.
struct Channel::Note {
  enum Kind : int8_t { kExchange, kFailure, kExit };

  std::string encoded() const {
    std::vector<int64_t> words = {kind, std::ssize(metadata)};
    words.insert(words.end(), metadata.begin(), metadata.end());
    return std::string(reinterpret_cast<const char*>(words.data()), words.size() * kWord) + text;
  }

  static Note decode(const std::string& bytes) {
    const auto word = [&](size_t i) {
      int64_t value = 0;
      std::memcpy(&value, &bytes[i * kWord], kWord);
      return value;
    };
    std::vector<int64_t> numbers(word(1));
    for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = word(2 + i);
    return {static_cast<Kind>(word(0)), bytes.substr((2 + numbers.size()) * kWord), numbers};
  }

  static constexpr size_t kWord = sizeof(int64_t);

  Kind kind;
  /// The op and its terms, or the reason of a failure.
  std::string text = {};
  std::vector<int64_t> metadata = {};
};

namespace {

/// The first line of each text that the other does not have in the same place.
std::pair<std::string, std::string> first_difference(const std::string& a, const std::string& b) {
  const size_t same = std::ranges::mismatch(a, b).in1 - a.begin();
  const auto ends_line = [&](const std::string& text) {
    return same == text.size() || text[same] == '\n';
  };
  const size_t start =
      ends_line(a) && ends_line(b) ? same + 1 : std::string_view(a).substr(0, same).rfind('\n') + 1;
  const auto line = [&](const std::string& text) {
    return start < text.size() ? text.substr(start, text.find('\n', start) - start) : "no more";
  };
  return {line(a), line(b)};
}

}  // namespace

std::vector<int64_t> RankMetadata::column(size_t i) const {
  std::vector<int64_t> numbers;
  numbers.reserve(by_rank.size());
  for (const std::vector<int64_t>& metadata : by_rank) numbers.push_back(metadata[i]);
  return numbers;
}

void Channel::check_device(const char* op, Device device) const {
  if (device.is_cpu()) return;
  LACUNA_REQUIRE_STATE(!cuda::is_capturing(),
                       "{}: a CUDAGraph cannot capture an exchange among ranks. Call it outside.",
                       op);
  LACUNA_REQUIRE_STATE(
      make_gpu_transport != nullptr,
      "{}: a tensor is on {}, but lacuna was built without NCCL. Install it and build "
      "again, or exchange a copy on the CPU.",
      op, device);
  const int bound = gpu_index_;
  LACUNA_REQUIRE_STATE(
      bound == -1 || bound == device.index(),
      "{}: a tensor is on {}, but this rank has exchanged those of cuda:{}. Start a rank "
      "for each GPU.",
      op, device, bound);
}

Transport& Channel::transport_for(Device device) {
  if (device.is_cpu()) return host_;
  if (!gpu_) {
    gpu_ = make_gpu_transport(host_, device);
    gpu_index_ = device.index();
  }
  return *gpu_;
}

/// Null outside a transaction.
std::shared_ptr<std::exception_ptr> Channel::open_failure() const {
  const std::shared_ptr<Transaction> transaction = transaction_.lock();
  return transaction ? transaction->failure : nullptr;
}

Channel& Channel::instance() {
  // Never destroyed, since it serves the program's exit.
  static Channel& channel = *new Channel();
  return channel;
}

Channel::Channel() : host_(world::join([] { instance().leave(); })) {
  if (world::allows_concurrent_calls()) server_ = std::thread([this] { serve(); });
  set_num_threads(std::max(get_num_threads() / place().core_sharers, 1));
}

std::vector<Channel::Note> Channel::meet(const char* op, const Note& own, world::Seconds timeout) {
  const auto gathered = world::gather_notes(own.encoded(), timeout);
  if (!gathered) {
    is_broken_ = true;
    end_ = message(
        "{} has waited {} s for the other ranks. Find the one that is stuck, or allow more with "
        "set_timeout.",
        op, timeout.count());
    return {};
  }
  std::vector<Note> notes;
  for (const std::string& bytes : *gathered) {
    notes.push_back(Note::decode(bytes));
    if (notes.back().kind == Note::kExit && end_.empty()) {
      end_ = message("rank {} has exited. See what it printed, and start the job again.",
                     notes.size() - 1);
    }
  }
  return notes;
}

RankMetadata Channel::perform(const Exchange& exchange, std::exception_ptr* failure) {
  if (failure != nullptr && *failure) std::rethrow_exception(*failure);
  const char* op = exchange.op;
  RankMetadata metadata;
  try {
    LACUNA_REQUIRE_STATE(end_.empty(), "{}: {}", op, end_);
    const std::string text = exchange.terms.empty() ? op : op + (" " + exchange.terms);
    std::vector<Note> notes = meet(op, {Note::kExchange, text, exchange.metadata}, timeout_);
    const auto failed = std::ranges::find(notes, Note::kFailure, &Note::kind);
    LACUNA_REQUIRE_STATE(failed == notes.end(), "{}: rank {} failed: {}", op,
                         failed - notes.begin(), failed->text);
    LACUNA_REQUIRE_STATE(end_.empty(), "{}: {}", op, end_);
    for (size_t rank = 0; rank < notes.size(); ++rank) {
      if (notes[rank].text != notes[0].text) {
        const auto [first, other] = first_difference(notes[0].text, notes[rank].text);
        fail<Error>("{}: the ranks disagree. Rank 0 has \"{}\", but rank {} has \"{}\". {}", op,
                    first, rank, other, exchange.remedy);
      }
      metadata.by_rank.push_back(std::move(notes[rank].metadata));
    }
  } catch (...) {
    if (failure != nullptr) *failure = std::current_exception();
    throw;
  }
  if (!exchange.move) return metadata;
  try {
    const NoGradGuard no_grad;
    exchange.move(metadata, transport_for(exchange.device));
  } catch (...) {
    is_broken_ = true;
    end_ = message("{} failed halfway, so the job must end: {}", op, current_error());
    throw;
  }
  return metadata;
}

RankMetadata Channel::run(const Exchange& exchange) {
  const std::lock_guard lock(turn_);
  while (run_next()) {
  }
  return perform(exchange, open_failure().get());
}

void Channel::report_failure(const char* op, std::string_view reason) {
  const std::lock_guard lock(turn_);
  while (run_next()) {
  }
  const std::shared_ptr<std::exception_ptr> failure = open_failure();
  if (!end_.empty() || (failure && *failure)) return;
  meet(op, {Note::kFailure, std::string(reason)}, timeout_);
  if (failure) *failure = std::make_exception_ptr(Error(std::string(reason)));
}

std::shared_ptr<Channel::Transaction> Channel::open_transaction() {
  if (auto open = transaction_.lock()) return open;
  auto transaction = std::make_shared<Transaction>();
  transaction_ = transaction;
  return transaction;
}

std::future<void> Channel::post(Exchange exchange) {
  std::optional<cuda::CUDAEvent> ready;
  if (exchange.device.is_cuda())
    ready.emplace().record(cuda::getCurrentCUDAStream(exchange.device.index()));
  std::packaged_task<void()> task(
      [this, ready, posted = std::move(exchange), failure = open_failure()]() mutable {
        // What it holds is freed as soon as it has run, and not with its future.
        const Exchange job = std::move(posted);
        if (!ready) {
          perform(job, failure.get());
          return;
        }
        static const cuda::CUDAStream stream = cuda::getStreamFromPool(true, job.device.index());
        const cuda::CUDAStreamGuard guard(stream);
        ready->block(stream);
        perform(job, failure.get());
        stream.synchronize();
      });
  std::future<void> done = task.get_future();
  {
    const std::lock_guard lock(queue_mutex_);
    queue_.push_back(std::move(task));
  }
  wake_.notify_one();
  return done;
}

void Channel::wait(std::future<void> posted) {
  const auto is_done = [&] {
    return posted.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  };
  while (!is_done()) {
    const std::lock_guard lock(turn_);
    if (!is_done()) run_next();
  }
  posted.get();
}

void Channel::adopt(const Tensor& tensor) {
  if (tensor.is_cuda()) tensor.record_stream(cuda::getCurrentCUDAStream(tensor.device().index()));
}

/// The caller holds `turn_`. False if nothing is posted.
bool Channel::run_next() {
  std::unique_lock lock(queue_mutex_);
  if (queue_.empty()) return false;
  std::packaged_task<void()> task = std::move(queue_.front());
  queue_.pop_front();
  lock.unlock();
  task();
  return true;
}

void Channel::serve() {
  while (true) {
    {
      std::unique_lock lock(queue_mutex_);
      wake_.wait(lock, [this] { return is_leaving_ || !queue_.empty(); });
      if (queue_.empty()) return;
    }
    const std::lock_guard lock(turn_);
    run_next();
  }
}

void Channel::leave() {
  {
    const std::lock_guard lock(queue_mutex_);
    is_leaving_ = true;
  }
  wake_.notify_one();
  if (server_.joinable()) server_.join();
  const std::lock_guard lock(turn_);
  while (run_next()) {
  }
  if (is_broken_) world::abort();
  // The others may still have work of their own, of any length.
  constexpr world::Seconds kForever(std::numeric_limits<double>::infinity());
  if (end_.empty()) meet("exit", {Note::kExit}, kForever);
}

}  // namespace lacuna::distributed
