#pragma once

#include <map>
#include <optional>
#include <string>

#include "support/diagnostics.h"
#include "support/elf_builder.h"
#include "symbols/bundle/bundle.h"

// Small programs, kernels and bundles for the tests of symbols.

namespace pack::symbols::samples {

// A file of tests/fixtures/released-1, whose make.sh says what it is. A compiler made those in in/.
Bytes released(const std::string& path);
// These are build ids of files in there.
constexpr const char* kApp = "584e1e2f98f3d5b0fad23133ffe51c3710dd1822";
constexpr const char* kStripped = "a340309d626250fcbc89b17e8b47b2bc2c9794fa";
constexpr const char* kSplit = "07322d1e19fb2688fb98f04b93e5ed82358f7afd";
constexpr const char* kModule = "ce756514d9b373b7cf743327b10e104174e06b7e";
constexpr const char* kKernel = "3696ad0413fd9bed47f31e1b53c2dc4bd9e1b3ab";
constexpr const char* kVdso = "3ecd061168313be10e7e99dda43a4cb65993af10";

constexpr uint64_t kStext = 0xffffffff81000000;
// Of a kernel that lies `slide` above kStext: read at 0x100, write at 0x200, and no code from
// 0x300.
std::string kallsyms_at(uint64_t slide);
BundleItem kernel_named(const std::string& release, uint64_t slide = 0);

// It stands for DWARF where none is read.
test::ElfSpec::Section some_dwarf();
ElfFile elf_of(const test::ElfSpec& spec);
KeyedItem keyed(const Bytes& file, const std::string& name);
KeyedItem program_with_id(const std::string& id, const std::string& name = "/bin/app");
Bundle bundle_with(const Items& items);
// "NAME HOLDS" by key.
using Holdings = std::map<std::string, std::string>;
Holdings holdings(const Items& items);
Holdings holdings(const Bundle& bundle);

// Sets a variable of the environment during its lifetime.
class Variable {
 public:
  Variable(const char* name, const std::string& value);
  Variable(const Variable&) = delete;
  Variable& operator=(const Variable&) = delete;
  ~Variable();

 private:
  const char* name_;
  std::optional<std::string> before_;
};

}  // namespace pack::symbols::samples
