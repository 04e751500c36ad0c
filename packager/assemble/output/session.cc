#include "assemble/output/session.h"

namespace pack::assemble {

Session::Session(const Manifest& manifest, const FetchOptions& options)
    : context_{Cache(options.no_cache ? throwaway_cache_.emplace().path() : Cache::default_root()),
               fetch::Inputs(manifest.is_shipped() ? "." : fs::path(manifest.file).parent_path()),
               fetch::LockFile(options.lock_file.empty() ? default_lock_file(manifest)
                                                         : fs::path(options.lock_file),
                               options.locked),
               options.offline},
      sources_(context_, manifest.arch, manifest.apt) {
  for (const std::string& file : manifest.files) {
    if (is_file(file)) context_.inputs.read(file);
  }
}

fs::path default_lock_file(const Manifest& manifest) {
  if (manifest.is_shipped() || !is_file(manifest.file) || manifest.file.starts_with("/dev/")) {
    return {};
  }
  return fs::path(manifest.file).replace_extension(".lock");
}

int64_t source_date_epoch() {
  const std::string text = environment("SOURCE_DATE_EPOCH").value_or("0");
  const uint64_t seconds = parse_number(text).value_or(UINT64_MAX);
  if (seconds > UINT32_MAX) {
    fail("bad-value",
         "SOURCE_DATE_EPOCH is `{}`\n  it must be a number of seconds since 1970 that fits in 32 "
         "bits",
         text);
  }
  return static_cast<int64_t>(seconds);
}

}  // namespace pack::assemble
