#include "symbols/find/debuginfod.h"

#include <mutex>

#include "base/cache.h"
#include "base/log.h"
#include "base/text.h"

#ifdef PACK_DEBUGINFOD
#include <elfutils/debuginfod.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>
#endif

namespace pack::symbols {
namespace {

#ifdef PACK_DEBUGINFOD

int show_progress(debuginfod_client* /*client*/, long done, long /*total*/) {
  if (done > 0) progress("debuginfod: {}", human_size(static_cast<uint64_t>(done)));
  return 0;
}

debuginfod_client* begin_client() {
  // With no home, the library's cache would be /.cache.
  if (!environment("HOME") && !environment("XDG_CACHE_HOME")) {
    setenv(DEBUGINFOD_CACHE_PATH_ENV_VAR, Cache(Cache::default_root()).folder("debuginfod").c_str(),
           0);
  }
  debuginfod_client* client = debuginfod_begin();
  if (client == nullptr) throw std::bad_alloc();
  debuginfod_set_progressfn(client, show_progress);
  return client;
}

std::optional<Bytes> ask(const std::string& id, bool wants_executable) {
  static std::mutex asking;
  const std::lock_guard lock(asking);
  static const std::unique_ptr<debuginfod_client, void (*)(debuginfod_client*)> client(
      begin_client(), debuginfod_end);
  static bool timed_out = false;
  if (timed_out) return std::nullopt;
  const int result = (wants_executable ? debuginfod_find_executable : debuginfod_find_debuginfo)(
      client.get(), reinterpret_cast<const unsigned char*>(id.c_str()), 0, nullptr);
  if (result >= 0) {
    const Fd file(result);
    return Bytes::map(file.get(), static_cast<size_t>(lseek(file.get(), 0, SEEK_END)),
                      "debuginfod's copy of " + id);
  }
  // Waiting again for each file could take hours.
  timed_out = result == -ETIME;
  static bool has_warned = false;
  if (result != -ENOENT && !std::exchange(has_warned, true)) {
    warn("debuginfod",
         "cannot ask the servers of DEBUGINFOD_URLS for {}: {}\n  DEBUGINFOD_VERBOSE=1 shows why",
         id, std::generic_category().message(-result));
  }
  return std::nullopt;
}

#else

std::optional<Bytes> ask(const std::string& /*id*/, bool /*wants_executable*/) {
  static std::once_flag once;
  std::call_once(once, [] {
    warn("debuginfod",
         "DEBUGINFOD_URLS is not used: this pack was built without libdebuginfod\n  fetch files "
         "with debuginfod-find, and add them with `pack symbols add`");
  });
  return std::nullopt;
}

#endif

bool has_servers() {
  return !trim(environment("DEBUGINFOD_URLS").value_or("")).empty();
}

}  // namespace

std::optional<Bytes> download_debug_file(const std::string& build_id) {
  return has_servers() ? ask(build_id, false) : std::nullopt;
}

std::optional<Bytes> download_executable(const std::string& build_id) {
  return has_servers() ? ask(build_id, true) : std::nullopt;
}

}  // namespace pack::symbols
