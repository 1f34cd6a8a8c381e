#include "io/files/input_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <ctime>
#include <system_error>
#include <thread>

#include "lacuna/parallel.h"
#include "support/check.h"

namespace lacuna::io {
namespace {

/// A file of at most this size is read at once, in one call.
constexpr size_t kTinyFile = 32 << 10;
constexpr int64_t kReadGrain = 1 << 19;
constexpr const char* kChanged =
    "the file changed while it was read. Load it again once it is complete.";

void check_read(bool succeeded) {
  LACUNA_REQUIRE_STATE(succeeded, "cannot read the file: {}.",
                       std::generic_category().message(errno));
}

struct stat status_of(int descriptor) {
  struct stat status = {};
  check_read(fstat(descriptor, &status) == 0);
  return status;
}

std::chrono::nanoseconds duration_of(const timespec& time) {
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

/// Writes are stamped by a clock that ticks every few milliseconds, so one in the same tick as the
/// last would go unseen.
void wait_for_next_tick(std::chrono::nanoseconds write_time) {
  for (timespec now = {};
       clock_gettime(CLOCK_REALTIME_COARSE, &now) == 0 && duration_of(now) == write_time;)
    std::this_thread::sleep_for(std::chrono::microseconds(100));
}

}  // namespace

InputFile::Descriptor::~Descriptor() {
  if (number != -1) close(number);
}

InputFile::InputFile(const std::filesystem::path& path) {
  // Opening a pipe would wait for its writer.
  descriptor_.number = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  check_read(descriptor_.number != -1);
  const struct stat status = status_of(descriptor_.number);
  LACUNA_REQUIRE_STATE(!S_ISDIR(status.st_mode), "this is a folder. Name a file inside it.");
  LACUNA_REQUIRE_STATE(S_ISREG(status.st_mode),
                       "this is a pipe or a device. Save its contents to a file first.");
  size_ = status.st_size;
  write_time_ = duration_of(status.st_mtim);
  if (size_ > kTinyFile) wait_for_next_tick(write_time_);
  // A write is stamped as it starts. Unlike a read, this waits for one that is under way.
  lseek(descriptor_.number, 0, SEEK_DATA);
  if (size_ > kTinyFile) return;
  bytes_.resize(size_);
  read_from_disk(0, size_, bytes_.data());
}

InputFile InputFile::in_memory(std::string bytes) { return {std::in_place, std::move(bytes)}; }

void InputFile::read_from_disk(size_t offset, size_t count, char* out) const {
  for (size_t done = 0; done < count;) {
    const ssize_t got =
        pread(descriptor_.number, out + done, count - done, static_cast<off_t>(offset + done));
    check_read(got >= 0 || errno == EINTR);
    LACUNA_REQUIRE_STATE(got != 0, kChanged);
    if (got > 0) done += got;
  }
}

void InputFile::read(size_t offset, size_t count, char* out) const {
  parallel_for(0, static_cast<int64_t>(count), kReadGrain, [&](int64_t first, int64_t last) {
    if (bytes_.empty()) return read_from_disk(offset + first, last - first, out + first);
    bytes_.copy(out + first, last - first, offset + first);
  });
}

std::string InputFile::text(size_t offset, size_t count) const {
  std::string bytes(std::min(count, size_ - offset), '\0');
  read(offset, bytes.size(), bytes.data());
  return bytes;
}

void InputFile::check_unchanged() const {
  if (descriptor_.number == -1) return;
  const struct stat status = status_of(descriptor_.number);
  LACUNA_REQUIRE_STATE(
      std::cmp_equal(status.st_size, size_) && duration_of(status.st_mtim) == write_time_,
      kChanged);
}

}  // namespace lacuna::io
