#include "base/log.h"

#include <mutex>

namespace pack {
namespace {

std::mutex sink_mutex;
LogSink current_sink = nullptr;

}  // namespace

void set_log_sink(LogSink sink) {
  const std::scoped_lock lock(sink_mutex);
  current_sink = sink;
}

void log_message(LogLevel level, std::string_view message) {
  const std::scoped_lock lock(sink_mutex);
  if (current_sink != nullptr) current_sink(level, message);
}

}  // namespace pack
