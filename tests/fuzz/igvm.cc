#include "base/hash.h"
#include "fuzz.h"
#include "igvm/file.h"

namespace pack {
namespace {

// No mutation would get past the checksum of the headers.
Bytes with_right_checksum(const Bytes& input) {
  const size_t fixed_size = load_le<uint32_t>(input.view(), 4) == 1 ? 24 : 32;
  if (input.size() < fixed_size) return input;
  std::string file(input.view());
  file.replace(20, 4, 4, '\0');
  const Bytes headers = input.slice(load_le<uint32_t>(file, 8), load_le<uint32_t>(file, 12));
  const uint32_t checksum = crc32(Bytes(file.substr(0, fixed_size).append(headers.view())));
  std::memcpy(&file[20], &checksum, sizeof checksum);
  return Bytes(std::move(file));
}

}  // namespace

void fuzz(const Bytes& input) {
  const IgvmFile file(with_right_checksum(input), "igvm");
  for (const IgvmPlatform& platform : file.platforms()) {
    file.platform(platform.name);
    IgvmFile::holds(platform, input.slice(0, 64));
    require(IgvmFile::kernel(platform).size() <= platform.memory_size,
            "the kernel lies in the guest's memory");
    // Gigabytes of zeros are allowed, but slow to sum.
    if (platform.openhcl && platform.openhcl->initrd_size < kMiB) file.initrd(platform);
  }
}

}  // namespace pack
