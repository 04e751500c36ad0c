#pragma once

#include <string>
#include <vector>

#include "base/arch.h"
#include "formats/igvm/loaded_guest.h"

// Reads a finished IGVM file. The format is igvm_defs in microsoft/igvm.

namespace pack::inline formats {

// Also true of a firmware DLL, which holds one. `name` is for errors.
bool is_igvm(const Bytes& file, const std::string& name);

class IgvmFile {
 public:
  // Fails on a file that is cut short or fails its checksum.
  IgvmFile(const Bytes& file, std::string name);
  // The guests point at the platforms.
  IgvmFile(const IgvmFile&) = delete;
  IgvmFile& operator=(const IgvmFile&) = delete;

  unsigned version() const { return version_; }
  Arch arch() const { return arch_; }
  const std::vector<IgvmPlatform>& platforms() const { return platforms_; }
  // The one that the platform starts, and then its inner guest.
  std::vector<const LoadedGuest*> guests_of(const IgvmPlatform& platform) const;
  // The guests whose initrds `wanted` stands for. It is a platform's name or mask; `outer` or
  // `inner`; or both, as in `snp/inner`; empty is all. Fails if the initrd of one cannot be found.
  std::vector<const LoadedGuest*> select(const std::string& wanted) const;

  // Fails if it is not whole.
  Bytes initrd(const LoadedGuest& guest) const;

 private:
  void read_header(uint32_t type, std::string_view body);
  std::string isolation_of(const IgvmPlatform& platform) const;
  std::vector<const IgvmPlatform*> platforms_named(const std::string& wanted) const;
  [[noreturn]] void damaged(const std::string& how) const;

  Bytes file_;
  std::string name_;
  unsigned version_ = 0;
  Arch arch_ = Arch::x86_64;
  std::vector<IgvmPlatform> platforms_;
  std::vector<LoadedGuest> guests_;
};

}  // namespace pack::inline formats
