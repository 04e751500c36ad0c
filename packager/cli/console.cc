#include "cli/console.h"

#include <unistd.h>

#include "cli/command.h"

namespace pack::cli {
namespace {

constexpr size_t kShownOfEachKind = 3;

const char* name_of(Severity severity) {
  return std::array{"note", "warning", "error"}.at(static_cast<size_t>(severity));
}

void print_message(Severity severity, const std::string& message) {
  const Colour colour = severity == Severity::error ? Colour::red : Colour::yellow;
  const std::string label = coloured(fmt::format("{}: ", name_of(severity)), colour, STDERR_FILENO);
  // Names from images and manifests end up in messages, and must not steer the terminal.
  print_aside((severity == Severity::note ? "" : label) + printable(message, "\n") + "\n");
}

}  // namespace

Console& console() {
  static Console only;
  return only;
}

void Console::add(const Diagnostic& diagnostic) {
  all_.push_back(diagnostic);
  if (!is_verbose && ++counts_[{diagnostic.severity, diagnostic.id}] > kShownOfEachKind) {
    // Such as the many downloads of a first build.
    if (diagnostic.severity == Severity::note) show_progress(diagnostic.cause);
    return;
  }
  last_shown_ = std::chrono::steady_clock::now();
  print_message(diagnostic.severity, diagnostic.message());
}

void Console::show_progress(std::string_view text) {
  const bool is_live = is_terminal(STDERR_FILENO);
  const auto now = std::chrono::steady_clock::now();
  if (now - last_shown_ < std::chrono::milliseconds(is_live ? 100 : 10'000)) return;
  last_shown_ = now;
  is_live ? overwrite_progress(text) : print_message(Severity::note, std::string(text));
}

int Console::add_checks(const std::vector<verify::CheckResult>& checks) {
  for (const verify::CheckResult& check : checks) {
    if (check.findings.empty()) continue;
    const std::string message = check.message(is_verbose ? SIZE_MAX : kShownOfEachKind);
    print_message(check.findings[0].severity,
                  fmt::format("[{}] {}", check.id, replace_all(message, "\n", "\n  ")));
  }
  keep_findings(checks);
  return verify::all_passed(checks) ? kExitOk : kExitCheckFailed;
}

void Console::keep_findings(const std::vector<verify::CheckResult>& checks) {
  for (const verify::CheckResult& check : checks) {
    all_.insert(all_.end(), check.findings.begin(), check.findings.end());
  }
}

int Console::add_problems(const std::string& name, const Initrd& initrd) {
  int status = kExitOk;
  for (const auto& [kind, cause, cure, entry] : initrd.problems) {
    const bool stops =
        kind == UnpackProblem::Kind::stops || kind == UnpackProblem::Kind::stops_since_7_2;
    if (stops) status = kExitCheckFailed;
    warn_at({name}, stops ? DiagnosticId("unpacking-stops") : DiagnosticId("entry-skipped"),
            "{}\n  {}", cause, cure);
  }
  return status;
}

Json Console::diagnostics() const {
  Json list = Json::array();
  for (const auto& [id, severity, place, cause, cure] : all_) {
    list.push(Json::object({{"id", id},
                            {"severity", name_of(severity)},
                            {"place", place.file.empty() ? Json() : Json(place.str())},
                            {"cause", cause},
                            {"cure", Json::text_or_null(cure)}}));
  }
  return list;
}

void Console::print_counts() {
  for (const auto& [kind, count] : std::exchange(counts_, {})) {
    if (count <= kShownOfEachKind) continue;
    print_message(kind.first, fmt::format("{} more of the kind `{}`; -v shows them all",
                                          count - kShownOfEachKind, kind.second));
  }
}

void Console::add_error(DiagnosticId id, std::string_view message) {
  add(Diagnostic::from_message(id, Severity::error, {}, message));
}

void Console::finish() {
  print_counts();
  if (std::optional<Json> result = std::exchange(result_, std::nullopt)) {
    result->set("diagnostics", diagnostics());
    print_raw(result->dump());
  }
  finish_output();
}

void Console::finish_with(const Diagnostic& error) {
  print_counts();
  add(error);
  // Half a document cannot be made whole.
  if (!wants_json || has_printed()) return;
  set_result(Json::object({{"ok", false}}));
  try {
    finish();
  } catch (const Error&) {
    // The first error is the one to tell.
  }
}

}  // namespace pack::cli
