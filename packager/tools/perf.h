#pragma once

#include <optional>
#include <string>

#include "base/arch.h"
#include "base/bytes.h"
#include "formats/elf/elf_file.h"
#include "formats/image/file_system.h"

// What a perf binary is, judged by reading it. It may be of another architecture, so it is not run.

namespace pack::tools {

constexpr const char* kPerfPath = "/usr/bin/perf";
// Where `pack inject` puts it if the image has a perf of its own that will not do.
constexpr const char* kSparePerfPath = "/usr/lib/pack/perf";
constexpr const char* kTracePath = "/usr/bin/trace";
constexpr const char* kRecorderPath = "/usr/bin/pack-record";

// The one that pack-record runs.
inline const char* perf_path(const FileSystem& image) {
  return image.walk(kSparePerfPath).found(EntryType::file) ? kSparePerfPath : kPerfPath;
}

// Why this is no perf at all, continuing "the file ...". Nothing if it is one.
std::optional<std::string> why_not_perf(const Bytes& file);
// Why this will not work as a guest's perf, continuing "the file ...". Nothing if it will.
std::optional<std::string> perf_defect(const Bytes& file, std::optional<Arch> arch);

struct PerfFeatures {
  bool trace = false;
  bool dwarf_unwinding = false;
  bool zstd = false;
  // `record --buildid-mmap`, without which a recording into a pipe has no build ids.
  bool build_id_mmap = false;
};
PerfFeatures perf_features(const Bytes& file);

// Empty for a perf that is stripped of its names.
std::string perf_version(const ElfFile& perf);

}  // namespace pack::tools
