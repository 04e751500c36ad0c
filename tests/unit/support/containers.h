#pragma once

#include <string>
#include <utility>
#include <vector>

#include "base/bytes.h"

// Makes the files that wrap an image.

namespace pack::test {

// An EFI program with these sections, by their names.
Bytes efi_program_of(const std::vector<std::pair<std::string, std::string>>& sections);

// A disk with a DOS table. Each partition starts on a whole mebibyte.
Bytes dos_disk_of(const std::vector<Bytes>& partitions);

}  // namespace pack::test
