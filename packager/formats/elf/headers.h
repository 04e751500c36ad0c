#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "base/text.h"

struct Elf;

namespace pack::inline formats {

struct ElfSection {
  std::string name;
  uint32_t type = 0;
  bool allocated = false;
  uint64_t address = 0;
  uint64_t size = 0;
  // Empty where the section takes no room in the file.
  std::string_view data;
  bool executable = false;
  bool compressed = false;
  uint64_t alignment = 1;
};

// A loaded segment, as far as the file holds it.
struct ElfSegment {
  uint64_t address = 0;
  uint64_t offset = 0;
  uint64_t size = 0;
  bool executable = false;
};

// A library that is opened at run time, as a .note.dlopen section declares it.
struct DlopenNeed {
  // Any one of these will do.
  Strings sonames;
  enum class Priority { required, recommended, suggested } priority = Priority::recommended;
};

// What the dynamic loader reads. It comes from segments, so it needs no section headers.
struct Linkage {
  std::string interpreter;
  std::string soname;
  Strings needed;
  Strings rpath;
  Strings runpath;
  bool skips_default_dirs = false;
  bool is_pie = false;
  struct VersionNeed {
    std::string library;
    std::string version;
  };
  std::vector<VersionNeed> versions_needed;
  Strings versions_defined;
  // By the number that symbols give for it. The file's own name is not among them.
  std::map<unsigned, std::string> version_names;
  std::vector<DlopenNeed> dlopen;
};

// What the headers, notes and dynamic section of an ELF file say. ElfFile is the way to ask.
struct ElfHeaders {
  // Null if `data` has no readable ELF header. While a result lives, its data must.
  static std::shared_ptr<const ElfHeaders> of(const Bytes& data);

  std::string_view at_address(uint64_t address) const;

  std::string_view data;
  unsigned type = 0;
  unsigned machine = 0;
  bool is_64_bit = false;
  uint64_t entry = 0;
  uint64_t headers_end = 0;
  uint64_t extent = 0;
  bool has_dynamic = false;
  // By tag.
  std::map<int64_t, uint64_t> dynamic;
  bool has_eh_frame_header = false;
  std::string build_id;
  Linkage linkage;
  std::vector<ElfSection> sections;
  std::vector<ElfSegment> loads;
};

// Null if libelf refuses it.
std::shared_ptr<Elf> open_in_libelf(std::string_view data);

}  // namespace pack::inline formats
