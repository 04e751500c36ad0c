#include "base/hash.h"
#include "formats/igvm/file.h"
#include "fuzz.h"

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
    for (const LoadedGuest* guest : file.guests_of(platform)) {
      require(guest->kernel.size <= 4 * kGiB, "the kernel's size is bounded");
      // Gigabytes of zeros are allowed, but slow to read.
      if (guest->kernel.size < kMiB) guest->read_kernel(file.arch());
      if (guest->initrd.size > 0 && guest->initrd.size < kMiB) {
        require(file.initrd(*guest).size() == guest->initrd.size, "the initrd is whole");
      }
    }
    file.select(platform.name);
  }
}

}  // namespace pack
