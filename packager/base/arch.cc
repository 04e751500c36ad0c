#include "base/arch.h"

#include <elf.h>

#include <array>

#include "base/error.h"
#include "base/text.h"

namespace pack::inline base {
namespace {

constexpr auto kArchitectures = std::to_array<ArchNames>({
    {Arch::x86_64, "x86_64", "amd64", "x86_64", "x86_64-linux-gnu", EM_X86_64},
    {Arch::aarch64, "aarch64", "arm64", "arm64", "aarch64-linux-gnu", EM_AARCH64},
    {Arch::riscv64, "riscv64", "riscv64", "riscv", "riscv64-linux-gnu", EM_RISCV},
});

}  // namespace

const ArchNames& names_of(Arch arch) {
  return kArchitectures.at(static_cast<size_t>(arch));
}

std::string to_string(Arch arch) {
  return std::string(names_of(arch).name);
}

Arch parse_arch(std::string_view text) {
  if (text == "x64") return Arch::x86_64;
  Strings known;
  for (const ArchNames& names : kArchitectures) {
    if (text == names.name || text == names.debian) return names.arch;
    known.emplace_back(names.name);
  }
  fail("unknown-arch", "unknown architecture `{}`{}", text, suggest(text, known));
}

std::optional<Arch> arch_of_machine(unsigned elf_machine) {
  for (const ArchNames& names : kArchitectures) {
    if (names.elf_machine == elf_machine) return names.arch;
  }
  return std::nullopt;
}

Arch host_arch() {
#if defined(__x86_64__)
  return Arch::x86_64;
#elif defined(__aarch64__)
  return Arch::aarch64;
#elif defined(__riscv)
  return Arch::riscv64;
#else
#error "pack runs on x86_64, aarch64 and riscv64"
#endif
}

}  // namespace pack::inline base
