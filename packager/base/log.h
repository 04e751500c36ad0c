#pragma once

#include <fmt/core.h>

#include <string_view>
#include <utility>

namespace pack {

enum class LogLevel {
  progress,  // May be overwritten by the next message.
  note,
  warning,
};

// Only the command line prints: it installs the sink. Without one, messages are dropped.
using LogSink = void (*)(LogLevel, std::string_view);
void set_log_sink(LogSink sink);
void log_message(LogLevel level, std::string_view message);

template <typename... Args>
void progress(fmt::format_string<Args...> format, Args&&... args) {
  log_message(LogLevel::progress, fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
void note(fmt::format_string<Args...> format, Args&&... args) {
  log_message(LogLevel::note, fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
void warn(fmt::format_string<Args...> format, Args&&... args) {
  log_message(LogLevel::warning, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace pack
