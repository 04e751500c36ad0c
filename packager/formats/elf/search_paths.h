#pragma once

#include <map>
#include <string>

#include "base/text.h"
#include "formats/elf/elf_file.h"
#include "formats/image/file_system.h"

// Where dynamic loaders look for libraries, beyond what a program names itself.

namespace pack::inline formats {

// musl's loader, if the file is a program or library for musl.
std::optional<std::string> musl_loader_of(const ElfFile& file);

// The directories that are built into a glibc loader. They differ between distributions, so they
// are read from the loader itself; without one, they are all the usual ones.
Strings glibc_default_dirs(const ElfFile* loader, const ElfFile& program);

// What /etc/ld-musl-ARCH.path lists, else musl's default.
Strings musl_dirs(const FileSystem& root, const std::string& interpreter);

// /etc/ld.so.cache, from soname to path. glibc's loader reads this, and never ld.so.conf.
std::multimap<std::string, std::string> read_ld_cache(const FileSystem& root);

// The directories of /etc/ld.so.conf and of the files that it includes.
Strings ld_conf_dirs(const FileSystem& root);

}  // namespace pack::inline formats
