#include "formats/elf/elf_file.h"

#include <gmock/gmock.h>

#include "base/hash.h"
#include "base/process.h"
#include "formats/archive/codec.h"
#include "formats/elf/dwarf.h"
#include "formats/elf/join.h"
#include "formats/elf/layout.h"
#include "formats/elf/section_table.h"
#include "formats/elf/split_units.h"
#include "formats/elf/strip.h"
#include "formats/elf/unwind_tables.h"
#include "support/diagnostics.h"
#include "support/elf_builder.h"
#include "support/replaced.h"

namespace pack::inline formats {
namespace {

using namespace std::string_literals;
using test::ElfSpec;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

ElfFile opened_elf(const ElfSpec& spec) {
  return ElfFile::open(test::build_elf(spec)).value();
}

Strings elf_symbols(const ElfFile& file, bool dynamic = false) {
  Strings found;
  const auto add = [&](const ElfSymbol& symbol) {
    found.push_back(fmt::format("{} {:x}+{}", symbol.name, symbol.address, symbol.size));
  };
  file.for_each_symbol(add, dynamic);
  return found;
}

ElfSpec::Section packed_section(const std::string& name, uint32_t codec, uint64_t size,
                                const std::string& stream) {
  std::string data;
  append_le(data, Elf64_Chdr{codec, 0, size, 4});
  return {name, data + stream, SHT_PROGBITS, SHF_COMPRESSED};
}

ElfSpec::Section zstd_section(const std::string& name, const std::string& plain, uint64_t size) {
  return packed_section(name, 2, size, compress({Codec::zstd}, plain));
}

TEST(ElfHeaders, SayWhatTheLoaderReadsEvenWithNoSectionTable) {
  std::string bytes(test::build_elf({.interpreter = "/lib/ld.so",
                                     .soname = "liba.so",
                                     .needed = {"libb.so", "libc.so.6"},
                                     .rpath = "/a::/b",
                                     .runpath = "$ORIGIN",
                                     .build_id = "00ff10ab"})
                        .view());
  bytes.replace(offsetof(Elf64_Ehdr, e_shoff), 8, 8, '\0');
  bytes.replace(offsetof(Elf64_Ehdr, e_shnum), 4, 4, '\0');
  const ElfFile file = ElfFile::open(Bytes(bytes)).value();
  EXPECT_THAT(file.sections(), IsEmpty());
  EXPECT_EQ(file.build_id(), "00ff10ab");
  EXPECT_EQ(file.linkage().interpreter, "/lib/ld.so");
  EXPECT_EQ(file.linkage().soname, "liba.so");
  EXPECT_THAT(file.linkage().needed, ElementsAre("libb.so", "libc.so.6"));
  EXPECT_THAT(file.linkage().rpath, ElementsAre("/a", "/b"));
  EXPECT_THAT(file.linkage().runpath, ElementsAre("$ORIGIN"));
}

TEST(ElfHeaders, TellProgramsFromLibraries) {
  const std::vector<std::pair<ElfSpec, std::string>> cases{
      {{.type = ET_EXEC}, "program"},
      {{.interpreter = "/ld.so"}, "program"},
      {{.soname = "pie", .flags_1 = DF_1_PIE}, "program"},
      {{.interpreter = "/ld.so", .soname = "libc.so.6"}, "can be run"},
      {{.soname = "liba.so"}, "library"},
      {{.needed = {"libc.so.6"}}, "library"},
      {{.type = ET_REL}, "other"},
      {{.type = ET_EXEC, .debug_only = true}, "other"}};
  for (size_t i = 0; i < cases.size(); ++i) {
    const ElfFile file = opened_elf(cases[i].first);
    EXPECT_EQ(file.is_program()    ? "program"
              : file.can_be_run()  ? "can be run"
              : file.is_loadable() ? "library"
                                   : "other",
              cases[i].second)
        << i;
  }
}

TEST(ElfHeaders, NameTheMachine) {
  EXPECT_EQ(opened_elf({.machine = EM_RISCV}).arch(), Arch::riscv64);
  EXPECT_EQ(opened_elf({.machine = EM_AARCH64}).machine_name(), "aarch64");
  EXPECT_EQ(opened_elf({.machine = EM_S390}).arch(), std::nullopt);
  EXPECT_EQ(opened_elf({.machine = EM_S390}).machine_name(), "64-bit ELF machine 22");
}

TEST(ElfHeaders, ShowWhetherBytesAreMissingOrAdded) {
  const std::string whole(test::build_elf({}).view());
  EXPECT_FALSE(ElfFile::open(Bytes(whole))->is_truncated());
  EXPECT_TRUE(ElfFile::open(Bytes(whole.substr(0, whole.size() - 1)))->is_truncated());
  EXPECT_FALSE(ElfFile::open(Bytes(whole + "\0\0"s))->has_trailer());
  EXPECT_TRUE(ElfFile::open(Bytes(whole + "signature"))->has_trailer());
  EXPECT_FALSE(ElfFile::open(Bytes(whole.substr(0, 20))));
}

TEST(ElfHeaders, HaveLinksAndOnlyUsableBuildIds) {
  const ElfFile file = opened_elf({.build_id = "ab",
                                   .sections = {test::elf_debuglink("app.debug", 0x12345678),
                                                {".gnu_debugaltlink", "../common\0\x01\xfe"s}}});
  EXPECT_EQ(file.build_id(), "");
  EXPECT_EQ(file.debuglink(), std::pair("app.debug"s, 0x12345678U));
  EXPECT_EQ(file.debugaltlink(), std::pair("../common"s, "01fe"s));
}

TEST(ElfSymbols, ComeFromEitherTable) {
  const ElfFile file =
      opened_elf({.type = ET_EXEC, .functions = {{"main", "abc"}, {"api", "de", true}}});
  EXPECT_THAT(elf_symbols(file), ElementsAre("main 401000+3", "api 401003+2"));
  EXPECT_THAT(elf_symbols(file, true), ElementsAre("api 401003+2"));
  EXPECT_EQ(file.at_address(0x401003), "de");
  EXPECT_EQ(file.at_address(0x401005), "");
  EXPECT_THAT(file.code(), ElementsAre("abcde"));
}

TEST(ElfLayout, AModulesCodeHasKnownOffsetsUpToWhatTheKernelSizes) {
  constexpr uint64_t kCode = SHF_ALLOC | SHF_EXECINSTR;
  const std::vector<uint64_t> addresses =
      section_addresses(opened_elf({.type = ET_REL,
                                    .functions = {{"f", "12345"}},
                                    .sections = {{".init.text", "1", SHT_PROGBITS, kCode},
                                                 {".text.unlikely", "1", SHT_PROGBITS, kCode},
                                                 {".exit.text", "1", SHT_PROGBITS, kCode},
                                                 {".text.late", "1", SHT_PROGBITS, kCode}},
                                    .stripped = true}));
  EXPECT_THAT(addresses, ElementsAre(0, kGiB, 8, kGiB + 8, kGiB + 16, 0));
}

TEST(UnwindTables, EachObstacleComesWithItsCure) {
  const auto obstacles = [](const ElfSpec& spec) {
    const ElfFile file = opened_elf(spec);
    Strings texts;
    for (const auto& [cause, cure] : unwinding_obstacles(file, file)) {
      texts.push_back(cause + ": " + cure);
    }
    return texts;
  };
  EXPECT_THAT(obstacles({}), IsEmpty());
  EXPECT_THAT(obstacles({.unwind = ElfSpec::Unwind::none}), ElementsAre(HasSubstr("its own code")));
  EXPECT_THAT(obstacles({.functions = {{"_start"}, {.name = "main", .has_unwind_entry = false}}}),
              ElementsAre(HasSubstr("its own code")));
  EXPECT_THAT(obstacles({.functions = {{"main"},
                                       {.name = "__libc_start_main", .has_unwind_entry = false}}}),
              ElementsAre(HasSubstr("has a C library with no unwind tables")));
  EXPECT_THAT(obstacles({.functions = {{"main", std::string(70000, 'x')}}, .stripped = true}),
              ElementsAre(HasSubstr("its own code")));
  EXPECT_THAT(obstacles({.unwind = ElfSpec::Unwind::eh_frame}),
              ElementsAre(HasSubstr("-Wl,--eh-frame-hdr")));
  EXPECT_THAT(obstacles({.sections = {{".gopclntab", "x"}}}),
              ElementsAre(HasSubstr("--call-graph fp")));
}

TEST(DebugFile, BelongsToAProgramOnlyOnEvidence) {
  const ElfFile debug = opened_elf({.debug_only = true});
  const auto linked = [](uint32_t crc) {
    return opened_elf({.sections = {test::elf_debuglink("d", crc)}, .stripped = true});
  };
  EXPECT_EQ(debug_mismatch(opened_elf({.build_id = "abcd"}), debug),
            "its build id is none, and the program's is abcd");
  EXPECT_EQ(debug_mismatch(linked(crc32(debug.data())), debug), std::nullopt);
  EXPECT_EQ(debug_mismatch(linked(1), debug),
            "its CRC is not the one in the program's .gnu_debuglink");
  EXPECT_EQ(debug_mismatch(opened_elf({}), debug), std::nullopt);
  EXPECT_EQ(debug_mismatch(opened_elf({.functions = {{"f", "ab"}}}), debug),
            "its section .text has another place or size");
  EXPECT_EQ(debug_mismatch(opened_elf({.functions = {{"f", "ab"}}}),
                           opened_elf({.functions = {{"f", "ba"}}})),
            "its code differs");
  EXPECT_EQ(debug_mismatch(opened_elf({}), opened_elf({.stripped = true})), "it has no symbols");
}

TEST(DebugFile, JoinsWithItsProgram) {
  const ElfFile program =
      opened_elf({.needed = {"libc.so.6"}, .sections = {{".build_info", "own"}}, .stripped = true});
  const ElfFile debug = opened_elf(
      {.needed = {"libc.so.6"}, .sections = {{".debug_info", "dwarf"}}, .debug_only = true});
  const ElfFile whole = join_debug_file(program, debug, "app");
  EXPECT_EQ(whole.code(), program.code());
  EXPECT_THAT(whole.linkage().needed, ElementsAre("libc.so.6"));
  EXPECT_THAT(elf_symbols(whole), ElementsAre("main 1000+16"));
  EXPECT_EQ(whole.section(".debug_info")->data, "dwarf");
  EXPECT_EQ(whole.section(".build_info")->data, "own");

  const Diagnostic other =
      test::thrown_by([&] { join_debug_file(program, opened_elf({.debug_only = true}), "app"); });
  EXPECT_EQ(other.id, "wrong-debug-file");
  EXPECT_THAT(other.cause, HasSubstr("has no section .eh_frame"));
}

TEST(DebugFile, MiniDebugInfoAddsToTheExportedNames) {
  const ElfFile program =
      opened_elf({.functions = {{"hidden", "ab"}, {"api", "c", true}}, .stripped = true});
  const ElfFile mini = opened_elf({.functions = {{"hidden", "ab"}}, .debug_only = true});
  EXPECT_THAT(elf_symbols(join_mini_debug_info(program, mini)),
              ElementsAre("hidden 1000+2", "api 1002+1"));
}

TEST(Strip, KeepsWhatIsNotDebuggingData) {
  const ElfFile file =
      opened_elf({.build_id = "abcd", .sections = {{".debug_info", "x"}, {".build_info", "v1"}}});
  const ElfFile named = strip(file, Strip::dwarf, "app");
  EXPECT_FALSE(named.has_dwarf());
  EXPECT_TRUE(named.has_symbol_table());
  const ElfFile bare = strip(file, Strip::dwarf_and_names, "app");
  EXPECT_FALSE(bare.has_symbol_table());
  EXPECT_EQ(bare.section(".build_info")->data, "v1");
  EXPECT_TRUE(bare.has_eh_frame_header());
}

TEST(Strip, DoesNotBelieveASuccessThatChangedTheCode) {
  const test::Replaced fake(run_program, [](const Command& command) {
    write_file(command.directory / "out", test::build_elf({.functions = {{"main", "other"}}}));
    return Outcome();
  });
  const ElfFile file = opened_elf({});
  EXPECT_EQ(strip(file, Strip::dwarf, "app").data(), file.data());
}

TEST(Strip, AFullDiskIsNoReasonToShipAFileAsItIs) {
  const test::Replaced fake(run_program, [](const Command&) {
    return Outcome{1, false, "", "eu-strip: while writing 'out': cannot write data to file"};
  });
  EXPECT_EQ(test::thrown_by([] { strip(opened_elf({}), Strip::dwarf, "app"); }).id,
            "program-failed");
}

TEST(Strip, UnpacksZstdSectionsForOlderTools) {
  const auto with_size = [](uint64_t size) {
    return opened_elf({.sections = {zstd_section(".debug_info", "plain", size), {".after", "z"}}});
  };
  const ElfFile plain = without_zstd_sections(with_size(5), "app");
  EXPECT_EQ(plain.section(".debug_info")->data, "plain");
  EXPECT_EQ(plain.section(".debug_info")->alignment, 4U);
  EXPECT_FALSE(plain.section(".debug_info")->compressed);
  EXPECT_EQ(plain.section(".after")->data, "z");
  EXPECT_THAT(elf_symbols(plain), ElementsAre("main 1000+16"));
  EXPECT_EQ(test::thrown_by([&] { without_zstd_sections(with_size(6), "app"); }).message(),
            "app is damaged: its section .debug_info does not unpack\n  copy or build it again");
}

TEST(DwarfSections, AreUnpackedFromEveryForm) {
  // One stored block, and its Adler-32.
  const std::string zlib = "\x78\x01\x01\x03\0\xfc\xff"s + "abc" + "\x02\x4d\x01\x27";
  const ElfFile file = opened_elf({.machine = EM_AARCH64,
                                   .sections = {zstd_section(".debug_info", "info", 4),
                                                packed_section(".debug_str", 1, 3, zlib),
                                                {".zdebug_line", "ZLIB\0\0\0\0\0\0\0\3"s + zlib},
                                                {".debug_abbrev", "plain"},
                                                {".debug_loc", "not asked for"}}});
  const ElfFile readable = ElfFile::open(readable_dwarf(file, sections_for_names())).value();
  EXPECT_EQ(readable.arch(), Arch::aarch64);
  EXPECT_EQ(readable.section(".debug_info")->data, "info");
  EXPECT_EQ(readable.section(".debug_str")->data, "abc");
  EXPECT_EQ(readable.section(".debug_line")->data, "abc");
  EXPECT_EQ(readable.section(".debug_abbrev")->data, "plain");
  EXPECT_EQ(readable.section(".debug_loc"), nullptr);

  for (const ElfSpec::Section& damaged : {zstd_section(".debug_info", "info", 5),
                                          packed_section(".debug_info", 1, uint64_t{1} << 60, zlib),
                                          packed_section(".debug_info", 9, 3, zlib)}) {
    const auto read = [&] { dwarf_sections(opened_elf({.sections = {damaged}}), {".debug_info"}); };
    EXPECT_EQ(test::thrown_by(read).cause, "its compressed section .debug_info is damaged");
  }
}

TEST(DwarfSections, OfAModuleAreRelocated) {
  const auto relocated_by = [](uint32_t type, uint64_t offset) {
    const ElfFile module = opened_elf({.type = ET_REL,
                                       .functions = {{"f", "123"}, {"g"}},
                                       .sections = {{".debug_info", "<....>"}}});
    std::vector<Section> table = section_table(module);
    std::string entries;
    append_le(entries, Elf64_Rela{offset, ELF64_R_INFO(2, type), 0x40});
    GElf_Shdr header{};
    header.sh_type = SHT_RELA;
    header.sh_link = 3;
    table.push_back({".rela.debug_info", header, entries});
    return dwarf_sections(with_section_table(module, table).value(), {".debug_info"});
  };
  EXPECT_EQ(relocated_by(R_X86_64_32, 1).at(".debug_info").view(), "<\x43\0\0\0>"s);
  EXPECT_EQ(test::thrown_by([&] { relocated_by(R_X86_64_64, 1); }).id, "damaged-elf");
  EXPECT_EQ(test::thrown_by([&] { relocated_by(R_X86_64_PC32, 1); }).cause,
            "pack cannot apply a relocation of type 2 to its .debug_info");
}

TEST(DwarfSections, APackageIsCutIntoItsUnits) {
  // Version 5, one column, one unit and two slots; the ids; the rows; .debug_info.dwo at 2+3.
  std::string index;
  append_le(index, std::array<uint32_t, 13>{5, 1, 1, 2, 0, 0, 0xabc, 0, 0, 1, 1, 2, 3});
  const auto units = [](const std::string& text) {
    return units_in(opened_elf({.sections = {{".debug_cu_index", text},
                                             {".debug_info.dwo", "0123456"},
                                             {".debug_str.dwo", "names"}}}));
  };
  const DwarfSections unit = units(index).at(0xabc);
  EXPECT_EQ(unit.at(".debug_info.dwo").view(), "234");
  EXPECT_EQ(unit.at(".debug_str.dwo").view(), "names");
  EXPECT_EQ(test::thrown_by([&] { units(index.substr(0, 48)); }).id, "damaged-elf");
}

}  // namespace
}  // namespace pack::inline formats
