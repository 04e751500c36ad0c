#include "symbols/lookup/demangle.h"

// libiberty would declare basename again, in a way that C++ refuses.
#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

#include <pthread.h>

#include <cstdlib>
#include <memory>

#include "base/bytes.h"

namespace pack::symbols {
namespace {

// libiberty refuses a longer C++ name unless it is told that the stack has room.
constexpr size_t kLongestOnAnyStack = 1024;

struct Job {
  std::string symbol;
  int options = 0;
  std::unique_ptr<char, void (*)(void*)> name{nullptr, std::free};

  static void* run(void* self) {
    Job& job = *static_cast<Job*>(self);
    job.name.reset(cplus_demangle(job.symbol.c_str(), job.options));
    return nullptr;
  }
};

void run_on_a_large_stack(Job& job) {
  job.options |= DMGL_NO_RECURSE_LIMIT;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 64 * kMiB + job.symbol.size() * kKiB);
  pthread_t thread = 0;
  if (pthread_create(&thread, &attributes, Job::run, &job) == 0) pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

std::string_view without_marks(std::string_view symbol) {
  // A version, as in memcpy@@GLIBC_2.14. The name of a Go type can hold an @ too.
  if (const size_t at = symbol.find('@'); at > 0 && at < symbol.find_first_of("[{ ")) {
    symbol = symbol.substr(0, at);
  }
  for (const std::string_view mark : {".llvm.", ".__uniq.", ".lto_priv."}) {
    const size_t at = symbol.rfind(mark);
    if (at != std::string_view::npos && at > 0 &&
        symbol.find_first_not_of("0123456789", at + mark.size()) == std::string_view::npos) {
      symbol = symbol.substr(0, at);
    }
  }
  // glibc's names for calls within itself, and Go's for functions in assembly.
  if (symbol.starts_with("__GI_") || symbol.starts_with("__EI_")) symbol.remove_prefix(5);
  if (symbol.ends_with(".abi0")) symbol.remove_suffix(5);
  return symbol;
}

}  // namespace

std::string demangle(std::string_view symbol, bool with_parameters) {
  Job job{std::string(without_marks(symbol)), with_parameters ? DMGL_PARAMS : 0};
  const bool is_d = symbol.starts_with("_D") && symbol.find_first_of("123456789") == 2;
  if (!is_d && !symbol.starts_with("_Z") && !symbol.starts_with("_R")) return job.symbol;
  job.options |= is_d ? DMGL_DLANG : DMGL_AUTO;
  if (symbol.starts_with("_Z") && symbol.size() > kLongestOnAnyStack) {
    run_on_a_large_stack(job);
  } else {
    Job::run(&job);
  }
  return job.name ? job.name.get() : job.symbol;
}

}  // namespace pack::symbols
