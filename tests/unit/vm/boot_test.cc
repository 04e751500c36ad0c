#include <elf.h>
#include <gtest/gtest.h>

#include "base/error.h"
#include "formats/kernel/command_line.h"
#include "vm/boot_kernel.h"
#include "vm/own_command_line.h"

namespace pack::vm {
namespace {

TEST(CommandLine, IsReadAsTheKernelReadsIt) {
  const std::string line = R"( a="x y"  "rdinit=/my init" xrdinit=/no -- rdinit=/no)";
  EXPECT_EQ(command_line_words(line).size(), 5U);
  EXPECT_EQ(parameter_value(line, "a"), "x y");
  EXPECT_EQ(parameter_value(line, "rdinit"), "/my init");
  EXPECT_EQ(parameter_value("a=1 a=2 a", "a"), "2");
  EXPECT_EQ(parameter_value(line, "b"), std::nullopt);
}

TEST(CommandLine, ATestBootKeepsWhatFitsAndIsNotInItsWay) {
  const std::string long_word(2000, 'x');
  const OwnCommandLine own("a=1 console=null consoleblank=0 " + long_word + " quiet b -- c");
  EXPECT_EQ(own.kept, "a=1 consoleblank=0 b");
  EXPECT_EQ(own.left_out, (Strings{"console=null", long_word, "quiet", "--", "c"}));
}

// Linked at 128 MiB: "text" there, then a gap, then "data" with bss, where the entry point is.
KernelImage small_vmlinux(Arch arch) {
  Elf64_Ehdr header{};
  std::memcpy(header.e_ident, ELFMAG, SELFMAG);
  header.e_entry = 130 * kMiB + 1;
  header.e_phoff = sizeof header;
  header.e_phentsize = sizeof(Elf64_Phdr);
  header.e_phnum = 2;
  const uint64_t contents = sizeof header + 2 * sizeof(Elf64_Phdr);
  std::string file;
  append_le(file, header);
  append_le(file, Elf64_Phdr{PT_LOAD, 0, contents, 0, 128 * kMiB, 4, 4, 0});
  append_le(file, Elf64_Phdr{PT_LOAD, 0, contents + 4, 0, 130 * kMiB, 4, 6, 0});
  KernelImage image;
  image.file = image.contents = Bytes(file + "textdata");
  image.arch = arch;
  return image;
}

TEST(BootKernel, LaysOutAVmlinux) {
  const BootKernel kernel = BootKernel::of(small_vmlinux(Arch::x86_64));
  EXPECT_EQ(kernel.entry_offset, 2 * kMiB + 1);
  EXPECT_TRUE(kernel.bytes.view().starts_with("text"));
  EXPECT_EQ(kernel.bytes.slice(2 * kMiB).view(), std::string_view("data\0\0", 6));
  const BootKernel image = BootKernel::of(small_vmlinux(Arch::aarch64));
  EXPECT_TRUE(image.for_qemu(kGiB, 0) == kernel.bytes);
}

TEST(BootKernel, MovesDownWhenMemoryIsShort) {
  const BootKernel kernel = BootKernel::of(small_vmlinux(Arch::x86_64));
  const auto entry_point = [&](uint64_t memory) {
    const Bytes file = kernel.for_qemu(memory, 20 * kMiB);
    const auto entry = load_le<uint32_t>(file.view(), 0x214);
    const size_t setup = (size_t{load_le<uint8_t>(file.view(), 0x1f1)} + 1) * 512;
    EXPECT_EQ(file.slice(setup + entry - kMiB, 3).view(), "ata");
    return entry;
  };
  EXPECT_EQ(entry_point(64 * kMiB), 18 * kMiB + 1);
  EXPECT_EQ(entry_point(32 * kMiB), 4 * kMiB + 1);
  EXPECT_THROW(entry_point(24 * kMiB), Error);
}

}  // namespace
}  // namespace pack::vm
