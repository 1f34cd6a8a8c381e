#include "lacuna/data/progress_bar.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdlib>
#include <iostream>

#include "support/check.h"

namespace lacuna {
namespace {

constexpr const char* kClearLine = "\r\033[K";
constexpr int64_t kBarWidth = 20;

/// -1 for a stream that is not a standard one.
int descriptor_of(const std::ostream& stream) {
  if (&stream == &std::cout) return STDOUT_FILENO;
  return &stream == &std::cerr || &stream == &std::clog ? STDERR_FILENO : -1;
}

bool can_redraw(const std::ostream& stream) {
  const char* kind = std::getenv("TERM");
  return isatty(descriptor_of(stream)) != 0 &&
         (kind == nullptr || std::string_view(kind) != "dumb");
}

/// A line that wrapped could not be redrawn.
size_t longest_line(const std::ostream& stream) {
  winsize window = {};
  return ioctl(descriptor_of(stream), TIOCGWINSZ, &window) == 0 && window.ws_col > 0
             ? window.ws_col - 1
             : std::string::npos;
}

double steady_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

std::string duration(double seconds) {
  const int64_t whole = std::llround(seconds);
  return whole < 3600 ? message("{}:{:02}", whole / 60, whole % 60)
                      : message("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

}  // namespace

ProgressBar::ProgressBar(int64_t total, ProgressBarOptions options)
    : options_(std::move(options)),
      stream_(options_.stream() != nullptr ? *options_.stream() : std::cerr),
      interactive_(options_.interactive().value_or(can_redraw(stream_))),
      total_(total),
      done_(options_.initial()) {
  LACUNA_REQUIRE(done_ >= 0 && done_ <= total,
                 "ProgressBar: initial is {} and total is {}, but must lie from 0 to total.", done_,
                 total);
  if (!options_.clock()) options_.clock(steady_seconds);
  started_ = reported_ = options_.clock()();
}

ProgressBar::~ProgressBar() {
  try {
    finish();
  } catch (const std::exception&) {
    // A lost report is no reason to end the program.
  }
}

void ProgressBar::step() {
  if (is_finished_) return;
  if (++done_ >= total_) return finish();
  const double now = options_.clock()();
  if (now - reported_ >= options_.interval().value_or(interactive_ ? 0.1 : 10)) report(now);
}

void ProgressBar::step(double loss) {
  loss_sum_ += loss;
  ++loss_count_;
  step();
}

void ProgressBar::step(const Tensor& loss) {
  LACUNA_REQUIRE(loss.defined() && loss.numel() == 1,
                 "ProgressBar::step: the loss must have one element. Pass its mean().");
  if (loss.is_cpu()) return step(loss.item<double>());
  const Tensor wide = loss.detach().to(kFloat64, false, true);
  device_loss_sum_ = device_loss_sum_.defined() ? device_loss_sum_ + wide : wide;
  step(0.0);
}

void ProgressBar::print(std::string_view line) {
  stream_ << (interactive_ ? kClearLine : "") << line << std::endl;
  if (interactive_ && !is_finished_) report(options_.clock()());
}

void ProgressBar::finish() {
  if (std::exchange(is_finished_, true)) return;
  report(options_.clock()());
  if (interactive_) stream_ << std::endl;
}

void ProgressBar::report(double now) {
  if (loss_count_ > 0) {
    if (device_loss_sum_.defined()) loss_sum_ += device_loss_sum_.item<double>();
    loss_ = std::exchange(loss_sum_, 0) / static_cast<double>(std::exchange(loss_count_, 0));
    device_loss_sum_.reset();
  }
  reported_ = now;
  const std::string line = describe(now);
  stream_ << (interactive_ ? kClearLine + line.substr(0, longest_line(stream_)) : line + "\n")
          << std::flush;
}

std::string ProgressBar::describe(double now) const {
  std::string line = options_.description().empty() ? "" : options_.description() + " ";
  if (interactive_) {
    const int64_t filled = done_ < total_ ? kBarWidth * done_ / total_ : kBarWidth;
    line += message("[{:<{}}] ", std::string(filled, '='), kBarWidth);
  }
  line += message("{}/{}", done_, total_);
  if (loss_) line += message("  loss {:#.4g}", *loss_);
  const double spent = now - started_;
  line += "  " + duration(spent);
  const auto steps = static_cast<double>(done_ - options_.initial());
  if (!is_finished_ && steps > 0)
    line += ", " + duration(spent / steps * static_cast<double>(total_ - done_)) + " left";
  return line;
}

}  // namespace lacuna
