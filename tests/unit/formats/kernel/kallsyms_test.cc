#include "formats/kernel/kallsyms.h"

#include <elf.h>
#include <gtest/gtest.h>

#include "base/error.h"

namespace pack::inline formats {
namespace {

constexpr size_t kFunctions = 1500;
constexpr uint64_t kLinkedAt = 0xffff800080000000;

uint64_t place_of(size_t function) {
  return 0x10000 + 64 * function + 4 * (function * function % 13);
}

std::string name_of(size_t function) {
  return function == 0 ? "_stext" : fmt::format("function_{}", function);
}

std::string expected_names(uint64_t linked_at) {
  std::string text;
  for (size_t i = 0; i < kFunctions; ++i) {
    text += fmt::format("{:016x} T {}\n", linked_at + place_of(i), name_of(i));
  }
  return text;
}

// All of scripts/kallsyms.c's tables up to the addresses, with each character as its own token.
std::string kernel_with_names(size_t size_of_code) {
  std::string kernel(size_of_code, '\0');
  const auto align = [&] { kernel.resize(align_up(kernel.size(), 4)); };
  append_le(kernel, uint32_t{kFunctions});
  const size_t names = kernel.size();
  std::string markers;
  for (size_t i = 0; i < kFunctions; ++i) {
    if (i % 256 == 0) append_le(markers, static_cast<uint32_t>(kernel.size() - names));
    kernel += static_cast<char>(1 + name_of(i).size()) + ("T" + name_of(i));
  }
  align();
  kernel += markers;
  std::string index;
  for (unsigned token = 0; token < 256; ++token) {
    append_le(index, static_cast<uint16_t>(2 * token));
    kernel += {token == 0 ? '_' : static_cast<char>(token), '\0'};
  }
  return kernel + index;
}

std::string linux_7(size_t size_of_code = 0x40000) {
  std::string kernel = kernel_with_names(size_of_code);
  for (size_t i = 0; i < kFunctions; ++i) {
    append_le(kernel, static_cast<uint32_t>(place_of(i) - kernel.size()));
  }
  // The order of the names follows, which pack does not read.
  return kernel.append(3 * kFunctions, '\1');
}

std::string with_pointers(std::string kernel, uint64_t linked_at) {
  kernel.resize(align_up(kernel.size(), 8));
  for (size_t i = 0; i < kFunctions; i += 3) append_le(kernel, linked_at + place_of(i));
  return kernel;
}

TEST(Kallsyms, AFlatLinux7ShowsItsAddressInItsPointers) {
  // The tables start at either multiple of 4.
  for (const size_t size_of_code : {size_t{0x40000}, size_t{0x40004}}) {
    EXPECT_EQ(decode_kallsyms(with_pointers(linux_7(size_of_code), kLinkedAt)).text(),
              expected_names(kLinkedAt));
  }
}

TEST(Kallsyms, AVmlinuxOfLinux7ShowsItInItsHeaders) {
  constexpr uint64_t kX86 = 0xffffffff81000000;
  std::string kernel = linux_7();
  Elf64_Ehdr header{};
  std::ranges::copy(ELFMAG "\2\1\1", header.e_ident);
  header.e_type = ET_EXEC;
  header.e_machine = EM_X86_64;
  header.e_version = EV_CURRENT;
  header.e_phoff = header.e_ehsize = sizeof header;
  header.e_phentsize = sizeof(Elf64_Phdr);
  header.e_phnum = 1;
  const uint64_t size = kernel.size() - 0x1000;
  std::string headers;
  append_le(headers, header);
  append_le(headers, Elf64_Phdr{PT_LOAD, PF_R | PF_X, 0x1000, kX86 + 0x1000, 0, size, size, 4096});
  EXPECT_EQ(decode_kallsyms(kernel.replace(0, headers.size(), headers)).text(),
            expected_names(kX86));
}

TEST(Kallsyms, AnAddressIsNotGuessed) {
  EXPECT_TRUE(decode_kallsyms(linux_7()).empty());
  const std::string torn = with_pointers(with_pointers(linux_7(), kLinkedAt), kLinkedAt + kGiB);
  EXPECT_TRUE(decode_kallsyms(torn).empty());
}

TEST(Kallsyms, OffsetsFromABaseAreNotTakenForThoseOfLinux7) {
  std::string kernel = kernel_with_names(0x40000);
  kernel.resize(align_up(kernel.size(), 8));
  const size_t start = kernel.size();
  for (size_t i = 0; i < kFunctions; ++i) {
    append_le(kernel, static_cast<uint32_t>(place_of(i) - place_of(0)));
  }
  std::string whole = kernel;
  append_le(whole, kLinkedAt + place_of(0));
  EXPECT_EQ(decode_kallsyms(whole).text(), expected_names(kLinkedAt));

  // It has lost its base, and its pointers happen to fit the other reading.
  append_le(kernel, uint64_t{0});
  for (size_t i = 0; i < kFunctions; ++i) {
    append_le(kernel, kLinkedAt + start + 4 * i + place_of(i) - place_of(0));
  }
  EXPECT_TRUE(decode_kallsyms(kernel).empty());
}

}  // namespace
}  // namespace pack::inline formats
