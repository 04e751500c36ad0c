#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace pack::inline base {

enum class Arch { x86_64, aarch64, riscv64 };

// One architecture as each neighbour spells it.
struct ArchNames {
  Arch arch;
  std::string_view name;
  std::string_view debian;
  std::string_view kernel;
  std::string_view triplet;
  unsigned elf_machine;
};

const ArchNames& names_of(Arch arch);
std::string to_string(Arch arch);
// Also takes x64, amd64 and arm64.
Arch parse_arch(std::string_view text);
std::optional<Arch> arch_of_machine(unsigned elf_machine);
Arch host_arch();

}  // namespace pack::inline base
