#pragma once

#include <elf.h>

#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/text.h"

// Makes small 64-bit little-endian ELF files in memory:
//
//   build_elf({.interpreter = "/lib/ld.so", .needed = {"libc.so.6"}, .build_id = "ab12"})
//   build_elf({.soname = "libc.so.6", .versions_defined = {"GLIBC_2.34"}})
//   build_elf({.type = ET_REL, .sections = {{".modinfo", "name=virtio\0"s}}})

namespace pack::test {

// Where .text starts in the file. That is its address too, but for ET_EXEC, which is linked at
// kElfExecBase, and for ET_REL, where every section is at 0.
constexpr uint64_t kElfTextOffset = 0x1000;
constexpr uint64_t kElfExecBase = 0x400000;

struct ElfSpec {
  struct VersionNeed {
    std::string library;
    std::string version;
    bool is_weak = false;
  };
  struct Function {
    // With none, it has no symbol.
    std::string name;
    std::string code = std::string(16, '\xc3');
    // It is in .dynsym too, so its name outlives stripping.
    bool is_exported = false;
    bool has_unwind_entry = true;
    // Call frame instructions. They start from the state just after a call.
    std::string cfi{};
    bool has_size = true;
  };
  struct Section {
    std::string name;
    std::string data;
    uint32_t type = SHT_PROGBITS;
    uint64_t flags = 0;
  };
  enum class Unwind { none, eh_frame, eh_frame_and_header };

  uint16_t type = ET_DYN;
  uint16_t machine = EM_X86_64;
  std::string interpreter{};
  std::string soname{};
  Strings needed{};
  // Directories, with colons between them.
  std::string rpath{};
  std::string runpath{};
  // DF_1_PIE, DF_1_NODEFLIB.
  uint64_t flags_1 = 0;
  std::vector<VersionNeed> versions_needed{};
  Strings versions_defined{};
  // In hexadecimal.
  std::string build_id{};
  // They lie in .text in this order, with no gaps. A file that has no soname, or has an
  // interpreter, is entered at the first.
  std::vector<Function> functions = std::vector<Function>(1, Function{"main"});
  Unwind unwind = Unwind::eh_frame_and_header;
  std::vector<Section> sections{};
  // It has no .symtab.
  bool stripped = false;
  // As `objcopy --only-keep-debug` leaves it: of what is loaded, only the notes have contents.
  bool debug_only = false;
};

Bytes build_elf(const ElfSpec& spec);

// A section of one note, such as ".note.dlopen".
ElfSpec::Section elf_note(const std::string& section, const std::string& owner, uint32_t type,
                          const std::string& value);
ElfSpec::Section elf_debuglink(const std::string& name, uint32_t crc);

}  // namespace pack::test
