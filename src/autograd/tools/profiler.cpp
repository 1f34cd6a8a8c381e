#include "lacuna/autograd/profiler.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <utility>

#include "autograd/observer.h"
#include "autograd/observer_scope.h"
#include "autograd/tools/describe.h"

namespace lacuna::autograd::profiler {
namespace {

double seconds(Call::Clock::duration time) { return std::chrono::duration<double>(time).count(); }

std::string title(Kind kind, const std::string& name) {
  return kind == Kind::Backward ? name + " backward" : name;
}

const char* category(Kind kind) {
  if (kind == Kind::Op) return "op";
  return kind == Kind::Backward ? "backward" : "scope";
}

}  // namespace

class Profile::Recorder final : public Observer {
 public:
  explicit Recorder(std::vector<Event>& events) : events_(events) {}

  void observe(const Call& call, std::span<const Tensor>) override {
    if (call.start < start_) return;
    events_.push_back({call.kind, call.name, describe(call.inputs), seconds(call.start - start_),
                       seconds(call.total), seconds(call.total - call.inner)});
  }

 private:
  std::vector<Event>& events_;
  Call::Clock::time_point start_ = Call::Clock::now();
};

Profile::Profile() : recorder_(std::make_unique<Recorder>(events_)) {}
Profile::~Profile() = default;

void Profile::stop() { recorder_.reset(); }

std::vector<Summary> Profile::summaries() const {
  std::vector<Summary> sums;
  std::map<std::pair<Kind, std::string_view>, size_t> places;
  for (const Event& event : events_) {
    const auto [place, is_new] = places.try_emplace({event.kind, event.name}, sums.size());
    if (is_new) sums.push_back({event.kind, event.name});
    Summary& sum = sums[place->second];
    ++sum.calls;
    sum.total += event.total;
    sum.self += event.self;
  }
  std::ranges::sort(sums, std::greater(), &Summary::self);
  return sums;
}

std::string Profile::table(size_t rows) const {
  const std::vector<Summary> sums = summaries();
  double all = 0;
  for (const Summary& sum : sums) all += sum.self;
  std::string text =
      message("{:>10} {:>6} {:>10} {:>7}  {}\n", "self ms", "share", "total ms", "calls", "name");
  for (const Summary& sum : std::span(sums).first(std::min(rows, sums.size()))) {
    text += message("{:>10.3f} {:>5.1f}% {:>10.3f} {:>7}  {}\n", sum.self * 1e3,
                    all > 0 ? 100 * sum.self / all : 0, sum.total * 1e3, sum.calls,
                    title(sum.kind, sum.name));
  }
  if (sums.size() > rows) text += message("and {} more\n", sums.size() - rows);
  return text;
}

std::string Profile::chrome_trace() const {
  nlohmann::json trace = nlohmann::json::array();
  for (const Event& event : events_) {
    trace.push_back({{"name", title(event.kind, event.name)},
                     {"cat", category(event.kind)},
                     {"ph", "X"},
                     {"pid", 0},
                     {"tid", 0},
                     {"ts", event.start * 1e6},
                     {"dur", event.total * 1e6},
                     {"args", {{"inputs", event.inputs}}}});
  }
  return trace.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

RecordFunction::RecordFunction(std::string_view name)
    : call_(is_observed ? std::make_unique<Call>(Kind::Scope, std::string(name)) : nullptr) {}

RecordFunction::~RecordFunction() {
  if (call_) call_->finish({});
}

}  // namespace lacuna::autograd::profiler
