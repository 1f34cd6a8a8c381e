#include "distributed/world.h"

#include <mpi.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include "support/check.h"

namespace lacuna::distributed::world {
namespace {

/// The start of a note. Its size is fixed, so ranks that disagree still make the same MPI call.
struct Envelope {
  static constexpr int kRoom = 252;

  int length;
  std::array<char, kRoom> text;
};

struct State {
  /// A copy of the world, so that the program's own messages cannot meet ours.
  MPI_Comm ranks = MPI_COMM_NULL;
  Place place;
  void (*leave)() = nullptr;
  /// MPI may still write to these after a timeout.
  std::vector<Envelope> envelopes;
};

/// Never destroyed, since it serves the program's exit.
constinit State* state = nullptr;

/// Calls `use(data, bytes)` on runs that are short enough for MPI's int counts.
template <class Use>
void in_runs(const Tensor& tensor, const Use& use) {
  constexpr int64_t kRun = int64_t{1} << 30;
  char* const data = static_cast<char*>(tensor.data_ptr());
  const int64_t bytes = bytes_of(tensor);
  for (int64_t at = 0; at < bytes; at += kRun)
    use(data + at, static_cast<int>(std::min(kRun, bytes - at)));
}

class MpiTransport final : public Transport {
 public:
  using Transport::Transport;

 private:
  static MPI_Datatype type_of(ScalarType dtype) {
    if (isFloatingType(dtype)) return dtype == kFloat32 ? MPI_FLOAT : MPI_DOUBLE;
    // Unsigned sums wrap, as those of integer tensors do.
    return dtype == kInt32 ? MPI_UINT32_T : MPI_UINT64_T;
  }

  void do_sum(const Tensor& tensor) override {
    in_runs(tensor, [&](void* data, int bytes) {
      MPI_Allreduce(MPI_IN_PLACE, data, bytes / static_cast<int>(tensor.element_size()),
                    type_of(tensor.dtype()), MPI_SUM, state->ranks);
    });
  }

  void do_broadcast(const Tensor& tensor, int root) override {
    in_runs(tensor,
            [&](void* data, int bytes) { MPI_Bcast(data, bytes, MPI_BYTE, root, state->ranks); });
  }

  void do_trade(ArrayRef<Message> sends, ArrayRef<Message> receives) override {
    std::vector<MPI_Request> requests;
    const auto post = [&](ArrayRef<Message> messages, auto start) {
      for (const Message& message : messages) {
        in_runs(message.tensor, [&](void* data, int bytes) {
          start(data, bytes, MPI_BYTE, message.peer, 0, state->ranks, &requests.emplace_back());
        });
      }
    };
    post(receives, MPI_Irecv);
    post(sends, MPI_Isend);
    MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE);
  }
};

void start_mpi() {
  int started = 0;
  int level = 0;
  MPI_Initialized(&started);
  if (started != 0) {
    MPI_Query_thread(&level);
  } else {
    // The thread that waits for messages shares its cores with those that compute.
    setenv("OMPI_MCA_mpi_yield_when_idle", "1", /*replace=*/0);
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &level);
    std::atexit([] {
      int ended = 0;
      MPI_Finalized(&ended);
      if (ended == 0) MPI_Finalize();
    });
  }
  LACUNA_REQUIRE_STATE(level >= MPI_THREAD_SERIALIZED,
                       "ProcessGroup: MPI runs without support for threads. Start it with "
                       "MPI_Init_thread and MPI_THREAD_MULTIPLE, or leave that to lacuna.");
}

Place find_place() {
  Place place;
  MPI_Comm_rank(state->ranks, &place.rank);
  MPI_Comm_size(state->ranks, &place.size);

  MPI_Comm machine = MPI_COMM_NULL;
  int local_size = 0;
  MPI_Comm_split_type(state->ranks, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
  MPI_Comm_rank(machine, &place.local_rank);
  MPI_Comm_size(machine, &local_size);
  cpu_set_t own = {};
  sched_getaffinity(0, sizeof(own), &own);
  std::vector<cpu_set_t> all(local_size);
  MPI_Allgather(&own, sizeof(own), MPI_BYTE, all.data(), sizeof(own), MPI_BYTE, machine);
  MPI_Comm_free(&machine);
  const auto sharers = std::ranges::count_if(all, [&](cpu_set_t cores) {
    CPU_AND(&cores, &cores, &own);
    return CPU_COUNT(&cores) > 0;
  });
  // With more cores than the set has room for, it stays empty.
  place.core_sharers = sharers > 0 ? static_cast<int>(sharers) : local_size;
  return place;
}

/// Polls at first. Then it sleeps for a small part of the time so far, which frees the core.
bool await(MPI_Request& request, Seconds timeout) {
  constexpr Seconds kPolling(0.002);
  constexpr Seconds kLongestSleep(0.001);
  const auto start = std::chrono::steady_clock::now();
  for (int done = 0;;) {
    MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    const Seconds waited = std::chrono::steady_clock::now() - start;
    if (done != 0 || waited > timeout) return done != 0;
    if (waited > kPolling) std::this_thread::sleep_for(std::min(waited / 64, kLongestSleep));
  }
}

}  // namespace

Transport& join(void (*leave)()) {
  start_mpi();
  state = new State();
  MPI_Comm_dup(MPI_COMM_WORLD, &state->ranks);
  MPI_Comm_set_errhandler(state->ranks, MPI_ERRORS_ARE_FATAL);
  state->place = find_place();
  state->envelopes.resize(state->place.size);
  state->leave = leave;

  // MPI_Finalize begins by deleting the attributes of MPI_COMM_SELF.
  const auto on_delete = [](MPI_Comm, int, void*, void*) {
    state->leave();
    return MPI_SUCCESS;
  };
  int key = 0;
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_delete, &key, nullptr);
  MPI_Comm_set_attr(MPI_COMM_SELF, key, nullptr);
  return *new MpiTransport(state->place);
}

bool allows_concurrent_calls() {
  int level = 0;
  MPI_Query_thread(&level);
  return level == MPI_THREAD_MULTIPLE;
}

std::optional<std::vector<std::string>> gather_notes(const std::string& note, Seconds timeout) {
  const int rank = state->place.rank;
  state->envelopes[rank] = {static_cast<int>(note.size()), {}};
  note.copy(state->envelopes[rank].text.data(), Envelope::kRoom);
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Iallgather(MPI_IN_PLACE, 0, MPI_BYTE, state->envelopes.data(), sizeof(Envelope), MPI_BYTE,
                 state->ranks, &request);
  if (!await(request, timeout)) return std::nullopt;

  std::vector<int> lengths;
  std::vector<int> offsets = {0};
  for (const Envelope& envelope : state->envelopes) {
    lengths.push_back(std::max(envelope.length - Envelope::kRoom, 0));
    offsets.push_back(offsets.back() + lengths.back());
  }
  std::string rests(offsets.back(), '\0');
  if (!rests.empty()) {
    MPI_Allgatherv(note.data() + note.size() - lengths[rank], lengths[rank], MPI_BYTE, rests.data(),
                   lengths.data(), offsets.data(), MPI_BYTE, state->ranks);
  }
  received_bytes += (state->place.size - 1) * sizeof(Envelope) + rests.size() - lengths[rank];

  std::vector<std::string> notes;
  for (int other = 0; other < state->place.size; ++other) {
    const auto& [length, text] = state->envelopes[other];
    notes.emplace_back(text.data(), length - lengths[other])
        .append(rests, offsets[other], lengths[other]);
  }
  return notes;
}

void abort() {
  std::fflush(nullptr);
  MPI_Abort(state->ranks, EXIT_FAILURE);
}

}  // namespace lacuna::distributed::world
