#pragma once

#include <fmt/core.h>

#include <utility>

#include "base/diagnostic.h"

namespace pack::inline base {

// Collects what is found along the way. It is called by one thread at a time.
class Log {
 public:
  virtual ~Log() = default;
  virtual void add(const Diagnostic& diagnostic) = 0;
  // Says what is going on. The next message may overwrite it.
  virtual void show_progress(std::string_view text) = 0;
};

// With none, all is dropped.
void set_log(Log* log);
void log_diagnostic(const Diagnostic& diagnostic);
void log_message(DiagnosticId id, Severity severity, const Origin& place, std::string_view message);
void log_progress(std::string_view text);

template <typename... Args>
void progress(fmt::format_string<Args...> format, Args&&... args) {
  log_progress(fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
void note(DiagnosticId id, fmt::format_string<Args...> format, Args&&... args) {
  log_message(id, Severity::note, {}, fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
void warn(DiagnosticId id, fmt::format_string<Args...> format, Args&&... args) {
  log_message(id, Severity::warning, {}, fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
void warn_at(const Origin& place, DiagnosticId id, fmt::format_string<Args...> format,
             Args&&... args) {
  log_message(id, Severity::warning, place, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace pack::inline base
