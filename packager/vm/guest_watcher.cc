#include "vm/guest_watcher.h"

#include <cmath>

#include "base/log.h"
#include "base/process.h"

namespace pack::vm {
namespace {

constexpr size_t kKeptOutput = 64 * kKiB;
constexpr double kSearchIntervalSeconds = 0.1;
constexpr double kSilenceAfterHaltSeconds = 1;

std::map<std::string, GuestEntry> parse_listing(std::string_view text) {
  std::map<std::string, GuestEntry> listing;
  const std::vector<std::string_view> fields = split(text, '\0');
  for (size_t i = 0; i + 2 < fields.size(); i += 3) {
    const Strings numbers = words(fields[i + 1]);
    if (numbers.size() != 7 || fields[i].starts_with(GUEST_HOME)) continue;
    const auto number = [&](size_t n, int base = 10) {
      return static_cast<uint32_t>(parse_number(numbers[n], base).value_or(0));
    };
    GuestEntry& seen = listing[std::string(fields[i])];
    seen.entry.type = type_of_mode(number(0, 8)).value_or(EntryType::file);
    seen.entry.mode = number(0, 8) & 07777;
    seen.entry.uid = number(1);
    seen.entry.gid = number(2);
    seen.entry.unread_size = seen.entry.is_file() ? parse_number(numbers[3]).value_or(0) : 0;
    seen.entry.major = number(4);
    seen.entry.minor = number(5);
    seen.entry.target = fields[i + 2];
    if (parse_number(numbers[6])) seen.checksum = number(6);
  }
  return listing;
}

}  // namespace

GuestWatcher::GuestWatcher(const GuestRun& run, const std::string& key)
    : run_(run), channel_(key, std::bind_front(&GuestWatcher::receive, this)) {}

void GuestWatcher::on_console(std::string_view text) {
  if (text.empty()) return;
  last_console_ = now_;
  console_.add(text);
  if (run_.on_console) run_.on_console(text);
}

int GuestWatcher::input() const {
  const std::optional<ConsoleUser>& user = run_.console_user;
  return user && (user->is_terminal || records_.contains(RESULT_UP)) ? user->input : -1;
}

MachineWatcher::State GuestWatcher::look(const GuestMemory& memory, double seconds) {
  now_ = seconds;
  // The time starts anew after an attempt with KVM.
  if (!channel_.is_connected() && std::abs(seconds - last_search_) >= kSearchIntervalSeconds) {
    last_search_ = seconds;
    channel_.connect(memory);
  }
  if (run_.own_init) guide_init(seconds);
  const bool has_news = channel_.collect();
  const bool may_stop =
      result_.command_started && !result_.was_told_to_stop && !records_.contains(RESULT_STOPPED);
  if (may_stop && run_.should_stop_command && run_.should_stop_command()) {
    result_.was_told_to_stop = true;
    channel_.signal(kStopCommand);
  }
  if (!run_.on_output && !run_.on_console && seconds > 5) {
    progress("the guest has run for {:.0f} s", seconds);
  }
  const bool has_halted =
      console_.ends_with_halt() && seconds - last_console_ > kSilenceAfterHaltSeconds;
  if (records_.contains(RESULT_END) || records_.contains(RESULT_FAILURE) || is_abandoned_ ||
      has_halted) {
    return State::over;
  }
  result_.timed_out = is_late(seconds);
  if (result_.timed_out) return State::over;
  if (!channel_.is_connected()) return State::unheard;
  return has_news ? State::busy : State::quiet;
}

void GuestWatcher::look_at_remains(const GuestMemory& memory) {
  if (!channel_.is_connected()) channel_.connect(memory);
  channel_.collect();
}

void GuestWatcher::on_crash(const std::string& errors) {
  if (records_.contains(RESULT_END)) return;
  result_.failure = {"QEMU failed while the guest ran" + quote_tail(errors, 4),
                     "check that the host has memory and disk space to spare, and any --qemu-arg"};
}

// The kernel prints its command line, which may hold the very words. So they count only from when
// the init starts, and that waits until the console has been read.
void GuestWatcher::guide_init(double seconds) {
  if (!result_.init_started && records_.contains(RESULT_INIT_IS_NEXT)) {
    result_.init_started = true;
    init_start_ = seconds;
    console_.await(run_.own_init->ready);
    channel_.signal(kInitMayStart);
  }
  if (console_.has_seen_awaited() && !std::exchange(result_.came_up, true)) {
    channel_.signal(kConsoleIsReady);
  }
}

bool GuestWatcher::is_late(double seconds) const {
  if (run_.timeout_seconds > 0 && seconds >= run_.timeout_seconds) return true;
  const std::optional<OwnInit>& init = run_.own_init;
  return result_.init_started && !result_.came_up && !init->ready.empty() && init->seconds > 0 &&
         seconds - init_start_ >= init->seconds;
}

void GuestWatcher::receive(std::string_view name, std::string_view part) {
  constexpr std::string_view kGot = RESULT_GOT;
  constexpr std::string_view kNotGot = RESULT_NOT_GOT;
  if (name == RESULT_OUTPUT || name == RESULT_ERRORS) {
    receive_output(name == RESULT_ERRORS, part);
  } else if (name == RESULT_STREAM) {
    is_abandoned_ = is_abandoned_ || !run_.on_stream || !run_.on_stream(part);
  } else if (name == RESULT_STARTED) {
    result_.command_started = true;
    if (run_.on_command_start) run_.on_command_start();
  } else if (name == RESULT_BAD_MODULE) {
    bad_modules_.emplace_back(part);
  } else if (name.starts_with(kGot)) {
    receive_requested(std::string(name.substr(kGot.size())), part);
  } else if (name.starts_with(kNotGot)) {
    result_.not_received[std::string(name.substr(kNotGot.size()))] = printable(part);
  } else {
    records_[std::string(name)] += part;
  }
}

void GuestWatcher::receive_output(bool is_error, std::string_view part) {
  if (run_.on_output) run_.on_output(is_error, part);
  std::string& output = result_.output;
  output += part;
  if (output.size() > 2 * kKeptOutput) output.erase(0, output.size() - kKeptOutput);
}

void GuestWatcher::receive_requested(const std::string& path, std::string_view part) {
  if (!has(run_.requested, path)) return;
  if (!part.empty()) return arriving_[path].append(part);
  result_.received[path] = arriving_[path].finish();
  arriving_.erase(path);
}

std::vector<Diagnostic> GuestWatcher::shortfalls() {
  std::vector<Diagnostic> found;
  const auto add = [&](DiagnosticId id, const std::string& cause, const char* cure) {
    found.push_back({std::string(id.name), Severity::warning, {}, cause, cure});
  };
  for (const std::string& module : bad_modules_) {
    add(DiagnosticId("module-not-loaded"), "the kernel refused the module " + printable(module),
        "`pack verify` checks the image's modules against the kernel");
  }
  const std::optional<uint64_t> processors = parse_number(records_[RESULT_PROCESSORS]);
  if (processors && *processors < run_.cpus) {
    add(DiagnosticId("processors-missing"),
        fmt::format("the kernel started {} of its {} processors", *processors, run_.cpus),
        "see its CONFIG_SMP and CONFIG_NR_CPUS; without ACPI it also needs CONFIG_X86_MPPARSE, "
        "and finds 20 at most");
  }
  const uint64_t nanoseconds = parse_number(records_[RESULT_TIMER_RESOLUTION]).value_or(0);
  if (nanoseconds > 1000 && (run_.on_stream || (!run_.own_init && !run_.command.empty()))) {
    add(DiagnosticId("coarse-clock"),
        fmt::format(
            "the guest's timers fire only {} times a second, so `cpu-clock` samples no faster",
            1'000'000'000 / nanoseconds),
        "the kernel needs CONFIG_HIGH_RES_TIMERS=y");
  }
  return found;
}

GuestResult GuestWatcher::take_result() {
  GuestResult result = std::move(result_);
  result.console = console_.text();
  result.finished = records_.contains(RESULT_END);
  if (records_.contains(RESULT_FAILURE)) {
    const Diagnostic said = Diagnostic::from_message("guest-failed", Severity::error, {},
                                                     printable(records_[RESULT_FAILURE], "\n"));
    result.failure = {said.cause, said.cure};
  }
  result.came_up = result.came_up || records_.contains(RESULT_UP);
  result.never_settled = !records_[RESULT_UP].empty();
  result.command_timed_out = records_.contains(RESULT_STOPPED);
  result.has_lost_its_target = records_.contains(RESULT_DETACHED);
  result.listing = parse_listing(records_[RESULT_LISTING]);
  result.kernel_log = records_[RESULT_KERNEL_LOG];
  result.status = static_cast<int>(parse_number(records_[RESULT_STATUS]).value_or(0));
  for (size_t i = 0; i < run_.trials.size(); ++i) {
    const std::string number = std::to_string(i);
    const std::optional<uint64_t> status = parse_number(records_[RESULT_TRIAL_STATUS + number]);
    result.trials.push_back(
        {static_cast<int>(status.value_or(1)), !status, records_[RESULT_TRIAL + number]});
  }
  for (const std::string& path : run_.requested) {
    if (!result.received.contains(path)) {
      result.not_received.try_emplace(path, "the guest ended first");
    }
  }
  result.shortfalls = shortfalls();
  for (auto& [name, data] : records_) {
    if (name.starts_with('/')) result.files[name] = std::move(data);
  }
  return result;
}

}  // namespace pack::vm
