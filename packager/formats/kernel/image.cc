#include "formats/kernel/image.h"

#include <elf.h>

#include "base/hash.h"
#include "formats/archive/decoder.h"
#include "formats/archive/file_kind.h"
#include "formats/elf/elf_file.h"
#include "formats/kernel/unified_image.h"

namespace pack::inline formats {
namespace {

using namespace std::string_view_literals;
constexpr size_t kNone = std::string_view::npos;

bool has_magic(const Bytes& data, size_t offset, std::string_view magic) {
  return data.slice(offset).view().starts_with(magic);
}

// Documentation/arch/x86/boot.rst, and drivers/firmware/efi/libstub/zboot-header.S.
Bytes payload_of(const Bytes& file) {
  const std::string_view bytes = file.view();
  if (has_magic(file, 0x202, "HdrS")) {
    const size_t setup_size = (size_t{load_le<uint8_t>(bytes, 0x1F1)} + 1) * 512;
    return file.slice(setup_size + load_le<uint32_t>(bytes, 0x248),
                      load_le<uint32_t>(bytes, 0x24C));
  }
  if (has_magic(file, 4, "zimg")) {
    return file.slice(load_le<uint32_t>(bytes, 8), load_le<uint32_t>(bytes, 12));
  }
  return file;
}

// Since 6.1 a placeholder comes first, which has "# " for the build's number.
void read_banner(KernelImage& image, std::string_view contents) {
  constexpr std::string_view kStart = "Linux version ";
  for (size_t at = find_bytes(contents, kStart); at != kNone;
       at = find_bytes(contents, kStart, at + 1)) {
    const std::string_view banner =
        contents.substr(at, contents.substr(at, 512).find_first_of("\n\0"sv)).substr(0, 512);
    const std::string_view rest = banner.substr(kStart.size(), 65);
    const size_t end = rest.find(" (");
    if (end == kNone || rest[0] < '1' || rest[0] > '9') continue;
    image.banner = banner;
    image.release = rest.substr(0, end);
    if (!contains(banner, " # ")) return;
  }
}

// The ELF files inside a kernel: its vDSOs, and perhaps a purgatory.
std::vector<ElfFile> embedded_files(const Bytes& contents) {
  std::vector<ElfFile> files;
  const std::string_view bytes = contents.view();
  for (size_t at = find_bytes(bytes, ELFMAG, 1); at != kNone;
       at = find_bytes(bytes, ELFMAG, at + 1)) {
    const auto wide = load_le<Elf64_Ehdr>(bytes, at);
    const auto narrow = load_le<Elf32_Ehdr>(bytes, at);
    const uint64_t size = wide.e_ident[EI_CLASS] == ELFCLASS64
                              ? wide.e_shoff + wide.e_shnum * sizeof(Elf64_Shdr)
                              : narrow.e_shoff + narrow.e_shnum * sizeof(Elf32_Shdr);
    if (at % 8 != 0 || size > 4 * kMiB) continue;
    if (auto file = ElfFile::open(contents.slice(at, size)); file && !file->is_truncated()) {
      files.push_back(*file);
    }
  }
  return files;
}

// A flat image has no headers, but still has its note.
Strings loose_build_ids(std::string_view contents, const std::vector<ElfFile>& embedded) {
  constexpr std::string_view kNoteHeader = "\x04\0\0\0\x14\0\0\0\x03\0\0\0GNU\0"sv;
  Strings ids;
  for (size_t at = find_bytes(contents, kNoteHeader); at != kNone;
       at = find_bytes(contents, kNoteHeader, at + 1)) {
    add_once(ids, to_hex(contents.substr(at + kNoteHeader.size(), 20)));
  }
  for (const ElfFile& file : embedded) std::erase(ids, file.build_id());
  return ids;
}

// Returns the build ids that are not those of embedded files, in their order.
Strings read_contents(KernelImage& image, const Bytes& loaded) {
  read_banner(image, loaded.view());
  const std::vector<ElfFile> embedded = embedded_files(loaded);
  for (const ElfFile& inner : embedded) {
    if (inner.arch() == image.arch && inner.linkage().soname == "linux-vdso.so.1") {
      image.vdsos.push_back(inner.data());
    }
  }
  image.built_in_config = find_built_in_config(loaded);
  return loose_build_ids(loaded.view(), embedded);
}

uint64_t loaded_end(const ElfFile& file) {
  uint64_t end = 0;
  for (const ElfSegment& segment : file.segments()) {
    end = std::max(end, segment.offset + segment.size);
  }
  return end;
}

std::optional<Arch> arch_of(const KernelImage& image, const std::optional<ElfFile>& elf) {
  constexpr unsigned kKernelIs64Bit = 1;
  if (elf) return elf->arch();
  if (has_magic(image.contents, 0x38, "ARM\x64")) return Arch::aarch64;
  if (has_magic(image.contents, 0x38, "RSC\x05")) return Arch::riscv64;
  if (has_magic(image.file, 0x202, "HdrS") &&
      (load_le<uint16_t>(image.file.view(), 0x236) & kKernelIs64Bit) != 0) {
    return Arch::x86_64;
  }
  return std::nullopt;
}

}  // namespace

bool has_boot_header(const Bytes& file) {
  return has_magic(file, 0x202, "HdrS") || has_magic(file, 4, "zimg") ||
         has_magic(file, 0x38, "ARM\x64") || has_magic(file, 0x38, "RSC\x05");
}

Bytes find_built_in_config(const Bytes& contents) {
  const size_t at = find_bytes(contents.view(), "IKCFG_ST\x1f\x8b");
  if (at == kNone) return {};
  return contents.slice(at + 8, find_bytes(contents.view(), "IKCFG_ED", at) - at - 8);
}

KernelImage KernelImage::read(const Bytes& file, const std::string& name) {
  if (const auto unified = UnifiedKernel::read(file, name);
      unified && unified->kernel.size() < file.size()) {
    return read(unified->kernel, name);
  }
  KernelImage image;
  image.file = file;
  const Bytes payload = payload_of(file);
  if (detect_codec(payload.view()) != Codec::lzo) {
    image.contents = decompress_if_needed(payload, name);
  }
  const std::optional<ElfFile> elf = ElfFile::open(image.contents);
  image.arch = arch_of(image, elf);

  if (!image.arch) {
    fail("not-a-kernel",
         "{} is not an x86_64, aarch64 or riscv64 kernel: it looks like {}\n  give a bzImage, an "
         "Image or a vmlinux",
         name, describe_contents(file.view()));
  }
  if (elf && elf->is_truncated())
    fail("damaged-elf", "{} is cut short\n  copy or build it again", name);
  if (elf && (!elf->is_loadable() || !elf->is_static())) {
    fail("not-a-kernel",
         "{} is not a kernel that boots: it is a debug file or an ordinary program\n"
         "  give a bzImage, an Image or a vmlinux",
         name);
  }

  // What is not loaded can be hundreds of megabytes of DWARF.
  const Strings ids = read_contents(image, image.contents.slice(0, elf ? loaded_end(*elf) : kNone));
  // With several candidates, none is trusted.
  if (elf || ids.size() == 1) image.build_id = elf ? elf->build_id() : ids[0];
  return image;
}

KernelImage KernelImage::in_memory(const Bytes& contents, Arch arch) {
  KernelImage image;
  image.contents = contents;
  image.arch = arch;
  const Strings ids = read_contents(image, contents);
  if (!ids.empty()) image.build_id = ids[0];
  return image;
}

}  // namespace pack::inline formats
