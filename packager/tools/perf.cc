#include "tools/perf.h"

#include "base/error.h"
#include "formats/archive/file_kind.h"

namespace pack::tools {

std::optional<std::string> why_not_perf(const Bytes& file) {
  const std::optional<ElfFile> elf = ElfFile::open(file);
  if (!elf && file.view().starts_with("#!")) {
    return "is not perf but a script, such as a distribution's wrapper";
  }
  if (!elf && !has_elf_magic(file)) {
    return fmt::format("is not perf: it looks like {}", describe_contents(file.view()));
  }
  if (!elf || elf->is_truncated()) return "is cut short";
  for (const char* text : {"perf record [<options>] [<command>]",
                           "[ perf record: Captured and wrote", "PERF_EXEC_PATH"}) {
    if (!elf->is_program() || !contains(file.view(), text)) {
      return "is not perf, but some other ELF file";
    }
  }
  return std::nullopt;
}

std::optional<std::string> perf_defect(const Bytes& file, std::optional<Arch> arch) {
  const std::optional<ElfFile> elf = ElfFile::open(file);
  if (elf && !elf->is_truncated() && arch && elf->arch() != arch) {
    return fmt::format("is for another architecture: {}, not {}", elf->machine_name(),
                       to_string(*arch));
  }
  if (auto reason = why_not_perf(file)) return reason;
  if (!elf->is_static()) {
    return fmt::format("is dynamic, not static: it needs {}", join_some(elf->linkage().needed, 3));
  }
  return std::nullopt;
}

PerfFeatures perf_features(const Bytes& file) {
  const auto mentions = [&](const char* text) { return contains(file.view(), text); };
  return {.trace = mentions("perf trace [<options>] [<command>]"),
          // From the libdw unwinder and the libunwind one.
          .dwarf_unwinding = mentions("unwind: failed with") ||
                             mentions("unwind: Can't create unwind address space"),
          .zstd = mentions("Couldn't create compression stream"),
          .build_id_mmap = mentions("buildid-mmap")};
}

std::string perf_version(const ElfFile& perf) {
  std::string version;
  for (const bool dynamic : {false, true}) {
    perf.for_each_symbol(
        [&](const ElfSymbol& symbol) {
          if (symbol.name != "perf_version_string") return;
          const std::string_view text = perf.at_address(symbol.address).substr(0, 64);
          version = text.substr(0, text.find('\0'));
        },
        dynamic);
  }
  return version;
}

}  // namespace pack::tools
