#include "io/files/atomic_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <random>
#include <system_error>

#include "support/check.h"

namespace lacuna::io {
namespace {

namespace fs = std::filesystem;

constexpr mode_t kNewFileMode = 0666;
[[maybe_unused]] constexpr size_t kWriteBehind = 8 << 20;

void check_call(bool succeeded) {
  LACUNA_REQUIRE_STATE(succeeded, "cannot write the file: {}.",
                       std::generic_category().message(errno));
}

/// A file without a name vanishes even if the process is killed. -1 where there are none.
int open_nameless([[maybe_unused]] const fs::path& folder) {
#ifdef O_TMPFILE
  if (access("/proc/self/fd", X_OK) == 0)
    return open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, kNewFileMode);
#endif
  return -1;
}

/// Where `path` leads, even if nothing is there yet.
fs::path follow_links(fs::path path) {
  constexpr int kMostLinks = 40;
  std::error_code error;
  for (int link = 0; link < kMostLinks && fs::is_symlink(path, error); ++link)
    path = path.parent_path() / fs::read_symlink(path, error);
  return path;
}

}  // namespace

AtomicFile::AtomicFile(const fs::path& path) {
  std::error_code error;
  target_ = fs::weakly_canonical(follow_links(fs::absolute(path, error)), error);
  LACUNA_REQUIRE_STATE(!error, "cannot write the file: {}.", error.message());
  const fs::file_status status = fs::status(target_, error);
  LACUNA_REQUIRE_STATE(
      target_.has_filename() && (!fs::exists(status) || fs::is_regular_file(status)),
      "this is a folder, a pipe or a device. Name a regular file.");
  // Renaming would replace even a file that is write-protected.
  if (fs::exists(status)) check_call(faccessat(AT_FDCWD, target_.c_str(), W_OK, AT_EACCESS) == 0);
  std::random_device entropy;
  draft_ = target_.parent_path() / message(".lacuna-{:08x}{:08x}", entropy(), entropy());
  descriptor_ = open_nameless(target_.parent_path());
  if (descriptor_ == -1) {
    descriptor_ = open(draft_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, kNewFileMode);
    check_call(descriptor_ != -1);
    draft_has_name_ = true;
  }
  // Some file systems have no permissions, so this may fail.
  if (fs::exists(status)) fchmod(descriptor_, static_cast<mode_t>(status.permissions()));
}

AtomicFile::~AtomicFile() {
  close(descriptor_);
  if (draft_has_name_) unlink(draft_.c_str());
}

void AtomicFile::write_at(size_t offset, std::string_view bytes) {
  const size_t end = offset + bytes.size();
  while (!bytes.empty()) {
    const ssize_t written =
        pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(end - bytes.size()));
    check_call(written >= 0 || errno == EINTR);
    if (written > 0) bytes.remove_prefix(written);
  }
  size_ = std::max(size_, end);
#ifdef SYNC_FILE_RANGE_WRITE
  // The disk then works while the rest is being made. Only `commit` waits for it, and sees errors.
  if (size_ - handed_on_ < kWriteBehind) return;
  sync_file_range(descriptor_, static_cast<off_t>(handed_on_),
                  static_cast<off_t>(size_ - handed_on_), SYNC_FILE_RANGE_WRITE);
  handed_on_ = size_;
#endif
}

void AtomicFile::commit() {
  check_call(fsync(descriptor_) == 0);
  if (!draft_has_name_) {
    const std::string self = message("/proc/self/fd/{}", descriptor_);
    check_call(linkat(AT_FDCWD, self.c_str(), AT_FDCWD, draft_.c_str(), AT_SYMLINK_FOLLOW) == 0);
    draft_has_name_ = true;
  }
  check_call(std::rename(draft_.c_str(), target_.c_str()) == 0);
  draft_has_name_ = false;
  // The file is already replaced, so a folder that cannot be synchronised is no failure.
  const int folder = open(target_.parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (folder == -1) return;
  fsync(folder);
  close(folder);
}

}  // namespace lacuna::io
