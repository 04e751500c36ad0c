#include "formats/kernel/kernel.h"

#include "formats/archive/decoder.h"
#include "formats/kernel/kallsyms.h"

namespace pack::inline formats {

Kernel kernel_of(const KernelImage& image) {
  Kernel kernel;
  kernel.image = image;
  kernel.release = image.release;
  kernel.build_id = image.build_id;
  kernel.symbols = decode_kallsyms(image.contents.view());
  kernel.has_link_addresses = !kernel.symbols.empty();
  if (!image.built_in_config.empty()) {
    kernel.config = KernelConfig::parse(image.built_in_config, "the kernel's built-in config");
  }
  return kernel;
}

bool take_kernel_symbols(Kernel& kernel, const Bytes& file, const std::string& name) {
  const Bytes data = decompress_if_needed(file, name);
  const std::optional<ElfFile> elf = ElfFile::open(data);
  KallsymsTable symbols =
      elf ? KallsymsTable::from_elf(*elf) : KallsymsTable::parse(decode_text(data.view(), name));
  if (symbols.empty()) return false;
  const char* const cure = "its names would be wrong: use the one that was built with this kernel";
  if (elf && !kernel.build_id.empty() && elf->build_id() != kernel.build_id) {
    fail("wrong-kernel", "{} has build id {}, but the kernel image has {}\n  {}", name,
         elf->build_id(), kernel.build_id, cure);
  }
  if (const auto function = kernel.symbols.disagreement(symbols)) {
    fail("wrong-kernel", "{} is not of this kernel: the two disagree on where {} is\n  {}", name,
         *function, cure);
  }
  // A kallsyms dump has the addresses of one boot.
  const bool must_move = !elf && kernel.has_link_addresses;
  kernel.symbols = must_move ? symbols.moved_to(kernel.symbols.text_start()) : std::move(symbols);
  kernel.has_link_addresses = must_move || elf || contains(name, "System.map");
  if (elf) {
    kernel.build_id = elf->build_id();
    kernel.debug = elf;
  }
  return true;
}

}  // namespace pack::inline formats
