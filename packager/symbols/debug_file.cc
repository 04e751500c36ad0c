#include "symbols/debug_file.h"

#include "base/log.h"
#include "elf/join.h"

namespace pack {
namespace {

std::string build_id_path(const ElfFile& program) {
  const std::string& id = program.build_id();
  return id.empty()
             ? ""
             : fmt::format("/usr/lib/debug/.build-id/{}/{}.debug", id.substr(0, 2), id.substr(2));
}

// The file, or why it is not this program's.
std::pair<std::optional<ElfFile>, std::string> examine(const ElfFile& program, const Bytes& data) {
  const std::optional<ElfFile> debug = ElfFile::open(data);
  if (!debug) return {std::nullopt, "it is not an ELF file"};
  if (const auto mismatch = debug_mismatch(program, *debug)) return {std::nullopt, *mismatch};
  return {debug, ""};
}

// With no build id, no debuglink and no code to compare, a stale file can look right.
bool is_unproven(const ElfFile& program, const ElfFile& debug) {
  return program.build_id().empty() && !program.debuglink() && !debug.is_loadable();
}

void warn_if_unproven(const ElfFile& program, const ElfFile& debug, const std::string& debug_name,
                      const std::string& program_name) {
  if (!is_unproven(program, debug)) return;
  warn(
      "only the layout of {} says that it belongs to {}; if it is stale, names will be wrong\n  "
      "link the program with -Wl,--build-id",
      debug_name, program_name);
}

[[noreturn]] void reject(const std::string& debug, const std::string& program,
                         const std::string& why) {
  fail(
      "{} is not the debug file of {}: {}\n  its names would be wrong: use the one that was split "
      "from this build",
      debug, program, why);
}

std::optional<ElfFile> find_beside(const ElfFile& program, const FoundFile& found,
                                   bool trusts_sibling) {
  const std::string directory = found.path.parent().str();
  Strings linked;
  if (const auto link = program.debuglink()) {
    linked = {directory + "/" + link->first, directory + "/.debug/" + link->first,
              "/usr/lib/debug" + directory + "/" + link->first};
  }
  Strings candidates = linked;
  for (const char* ending : {".dbg", ".debug"}) add_once(candidates, found.path.str() + ending);
  candidates.push_back(build_id_path(program));

  std::optional<std::pair<std::string, std::string>> first_mismatch;
  for (const std::string& candidate : candidates) {
    // A debuglink often has the program's own name.
    if (found.root->walk(candidate).path == found.path) continue;
    const std::optional<Bytes> data = found.root->read(candidate);
    if (!data) continue;
    auto [debug, why] = examine(program, *data);
    if (debug && (trusts_sibling || !is_unproven(program, *debug))) {
      warn_if_unproven(program, *debug, candidate, found.name);
      return debug;
    }
    if (debug) {
      why =
          "no build id or debuglink ties it to the program\n  if it is of this very build, name it "
          "with `debug:`";
    }
    if (!first_mismatch) first_mismatch = {candidate, why};
  }
  if (!first_mismatch) return std::nullopt;
  if (has(linked, first_mismatch->first)) {
    reject(first_mismatch->first, found.name, first_mismatch->second);
  }
  warn("{} is not used for {}: {}", first_mismatch->first, found.name, first_mismatch->second);
  return std::nullopt;
}

}  // namespace

std::optional<ElfFile> find_debug_file(const ElfFile& program, const FoundFile& found,
                                       const std::optional<Source>& named, bool trusts_sibling,
                                       Sources& sources, Sysroot& sysroot) {
  if (named) {
    const FoundFile file = sources.file(*named, {build_id_path(program)});
    auto [debug, why] = examine(program, file.entry.data);
    if (!debug) blame(named->origin, [&, cause = why] { reject(file.name, found.name, cause); });
    if (debug) warn_if_unproven(program, *debug, file.name, found.name);
    return debug;
  }
  if (program.has_dwarf()) return std::nullopt;
  std::optional<ElfFile> debug =
      found.root ? find_beside(program, found, trusts_sibling) : std::nullopt;
  if (debug || program.build_id().empty()) return debug;
  sysroot.search_named([&](const Root& root) {
    if (const std::optional<Bytes> data = root->read(build_id_path(program))) {
      debug = examine(program, *data).first;
    }
    return debug.has_value();
  });
  return debug;
}

}  // namespace pack
