#pragma once

#include <sys/stat.h>

#include "base/files.h"
#include "formats/archive/initrd.h"

namespace pack::inline formats {

// How the files of an image are read, so that a build can watch them.
using ReadHostFile = std::function<Bytes(const fs::path&)>;
inline Bytes read_host_file(const fs::path& path) {
  return read_file(path);
}

// All that the host says of a path, except a file's data. It follows no symlink.
Entry describe_host_file(const fs::path& file, struct stat& status);

// A directory as a finished root filesystem, with its owners, times and attributes as they are. It
// does not go into what is mounted there.
Initrd read_directory(const fs::path& directory, const ReadHostFile& read, const KeepData& keep,
                      const ReadLimits& limits);

}  // namespace pack::inline formats
