#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/arch.h"
#include "base/bytes.h"
#include "igvm/guest.h"

// Reads a finished IGVM file. The format is igvm_defs in microsoft/igvm; the OpenHCL parts are
// ShimParamsRaw in microsoft/openvmm, of which only the first 80 bytes have been stable.

namespace pack {

inline bool is_igvm(const Bytes& file) {
  return file.view().starts_with("IGVM");
}

struct IgvmPlatform {
  // "vsm", "snp", "tdx" or "native".
  std::string name;
  uint32_t mask = 0;
  bool is_relocatable = false;
  uint64_t memory_base = 0;
  uint64_t memory_size = 0;

  // Where an OpenHCL guest's parts are. An image of type `linux` does not record that.
  struct Openhcl {
    IgvmGuest guest;
    bool has_static_command_line = false;
    uint64_t kernel_address = 0;
    uint64_t kernel_entry = 0;
    uint64_t shim_base = 0;
    uint64_t initrd_address = 0;
    uint64_t initrd_size = 0;
    uint32_t initrd_crc32 = 0;
  };
  std::optional<Openhcl> openhcl;

  // Guest pages by address. Equal pages share their place in the file, so nothing is contiguous
  // there; a page of zeros is empty.
  std::map<uint64_t, std::string_view> pages;
};

class IgvmFile {
 public:
  // Fails on a file that is cut short or fails its checksum.
  IgvmFile(Bytes file, std::string name);

  unsigned version() const { return version_; }
  Arch arch() const { return arch_; }
  const std::vector<IgvmPlatform>& platforms() const { return platforms_; }
  // By name or by mask.
  const IgvmPlatform& platform(const std::string& wanted) const;

  // Fails if the platform has none that can be found, or if it fails its checksum.
  Bytes initrd(const IgvmPlatform& platform) const;
  // The kernel as it lies in memory. Empty if the platform is not OpenHCL.
  static Bytes kernel(const IgvmPlatform& platform);
  // Whether these bytes start on some page of the platform's memory.
  static bool holds(const IgvmPlatform& platform, const Bytes& data);

 private:
  void read_header(uint32_t type, std::string_view body);
  void find_openhcl(IgvmPlatform& platform) const;
  [[noreturn]] void damaged(const std::string& how) const;

  Bytes file_;
  std::string name_;
  unsigned version_ = 0;
  Arch arch_ = Arch::x86_64;
  std::vector<IgvmPlatform> platforms_;
};

}  // namespace pack
