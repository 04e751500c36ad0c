#include "base/log.h"

#include <mutex>

namespace pack::inline base {
namespace {

std::mutex log_mutex;
Log* current_log = nullptr;

}  // namespace

void set_log(Log* log) {
  const std::scoped_lock lock(log_mutex);
  current_log = log;
}

void log_diagnostic(const Diagnostic& diagnostic) {
  const std::scoped_lock lock(log_mutex);
  if (current_log != nullptr) current_log->add(diagnostic);
}

void log_message(DiagnosticId id, Severity severity, const Origin& place,
                 std::string_view message) {
  log_diagnostic(Diagnostic::from_message(id, severity, place, message));
}

void log_progress(std::string_view text) {
  const std::scoped_lock lock(log_mutex);
  if (current_log != nullptr) current_log->show_progress(text);
}

}  // namespace pack::inline base
