#pragma once

#include <optional>
#include <string>

#include "formats/elf/elf_file.h"

namespace pack::inline formats {

// One file with the code of `program` and the symbols of `debug`. perf 6.1 misreads the pairs that
// objcopy makes, but nothing misreads a whole file. `name` is for errors.
ElfFile join_debug_file(const ElfFile& program, const ElfFile& debug, const std::string& name);

// `program` with a symbol table, made of its exported names and those of its MiniDebugInfo, which
// perf cannot read before 6.15.
ElfFile join_mini_debug_info(const ElfFile& program, const ElfFile& mini);

// Why `debug` does not belong to `program`; nothing if it does.
std::optional<std::string> debug_mismatch(const ElfFile& program, const ElfFile& debug);

}  // namespace pack::inline formats
