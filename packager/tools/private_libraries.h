#pragma once

#include <string>

#include "formats/elf/loader.h"

// A tool shares the image's libraries where that works. Where it does not, it gets a loader and
// libraries of its own, in a directory that no other program searches.

namespace pack::tools {

constexpr const char* kPrivateLibraries = "/usr/lib/pack";

// Why the program would not work with what it loaded; nothing if it would.
std::optional<std::string> library_clash(const ImagePath& program, const LoadResult& result,
                                         Loader& loader);

// glibc's parts, such as libm, use a private interface and work only with the libc of their
// release.
bool is_part_of_glibc(const ElfFile& library);
// Why a part that came with `its_libc` would not work with the libc that was loaded.
std::optional<std::string> glibc_clash(const Bytes& its_libc, const LoadResult& result,
                                       Loader& loader);

// The program, changed to take its loader and libraries from `directory`. A library with a RUNPATH
// does not inherit that, so `preloaded` names what such libraries need.
Bytes bind_to_directory(const ElfFile& program, const ImagePath& directory,
                        const Strings& preloaded);

}  // namespace pack::tools
