#include "symbols/lookup/lookup.h"

#include <gmock/gmock.h>

#include "samples.h"
#include "symbols/lookup/demangle.h"
#include "symbols/lookup/kernel_names.h"

namespace pack::symbols::samples {
namespace {

using test::thrown_by;
using testing::ElementsAre;
using testing::HasSubstr;

// "inner:2 outer:6"
std::string places_at(const BundleItem& item, uint64_t address) {
  Strings shown;
  const Places places = look_up(item, {&address, 1}).at(0);
  for (const Place& place : places) {
    shown.push_back(place.line == 0 ? place.function
                                    : fmt::format("{}:{}", place.function, place.line));
  }
  return join(shown, " ");
}

// The addresses and lines are those that `objdump -dl` shows.
TEST(Lookup, GivesLinesAndInlinedCallers) {
  const BundleItem app = keyed(released("in/app"), "/app").item;
  EXPECT_EQ(places_at(app, 0x2a7), "inlined_step:2 hidden_leaf:6");
  EXPECT_EQ(places_at(app, 0x2cd), "main:9");
  EXPECT_EQ(places_at(app, 0x10), "");
  EXPECT_EQ(places_at(keyed(released("in/tiny.ko"), "/tiny.ko").item, 4), "tiny_start:4");

  BundleItem split = keyed(released("in/split"), "/split").item;
  EXPECT_EQ(places_at(split, 0x400168), "hidden_leaf:2");
  split.split = {released("in/split-app.dwo")};
  EXPECT_EQ(places_at(split, 0x400168), "inlined_step:2 hidden_leaf:6");
}

TEST(Lookup, AKernelIsNamedFromItsListAndADamagedItemNotAtAll) {
  BundleItem kernel = kernel_named("6.1");
  EXPECT_EQ(places_at(kernel, kStext + 0x1ff), "read");
  EXPECT_EQ(places_at(kernel, kStext + 0x300), "");
  kernel.damage = "files of it are missing";
  EXPECT_EQ(thrown_by([&] { places_at(kernel, kStext); }).id, "damaged-bundle");
}

TEST(Lookup, DwarfThatCannotBeReadLeavesTheNamesAndAWarning) {
  const test::CapturedLog log;
  const std::string link = std::string("all") + '\0' + "\xcd\x34";
  const BundleItem item =
      item_of(elf_of({.sections = {some_dwarf(), {".gnu_debugaltlink", link}}}), "/app");
  EXPECT_EQ(places_at(item, 0x1000), "main");
  EXPECT_THAT(log.messages("no-lines"), ElementsAre(HasSubstr("build id cd34")));
}

TEST(Lookup, OfAStrippedFileOnlyWhatIsCertainHasAName) {
  const std::string jump("\xe9\0\0\0\0", 5);
  test::ElfSpec spec{.soname = "libc.so.6",
                     .functions = {{"time", jump, true}, {"do_time"}, {"other"}},
                     .stripped = true};
  EXPECT_EQ(places_at(item_of(elf_of(spec), ""), 0x1004), "time");
  EXPECT_EQ(places_at(item_of(elf_of(spec), ""), 0x1005), "");
  spec.soname = "linux-vdso.so.1";
  EXPECT_EQ(places_at(item_of(elf_of(spec), ""), 0x1014), "time");
  EXPECT_EQ(places_at(item_of(elf_of(spec), ""), 0x1015), "");
}

TEST(Lookup, ASymbolWithNoSizeEndsAtTheNextUnwindEntry) {
  const BundleItem item = item_of(
      elf_of({.functions = {{.name = "frame_dummy", .has_size = false}, {""}, {"main"}}}), "");
  EXPECT_EQ(places_at(item, 0x100f), "frame_dummy");
  EXPECT_EQ(places_at(item, 0x1010), "");
}

TEST(Lookup, ADebugFileAloneNamesOnlyAMappingOfItsSize) {
  const Binary debug(keyed(released("in/stripped-symbols"), "/dbg").item);
  EXPECT_EQ(debug.address_of(0x7150, 0x150, 0, 0x1000), 0x400150U);
  EXPECT_EQ(debug.address_of(0x7150, 0x150, 0, 0x2000), std::nullopt);
  const Binary program(keyed(released("in/stripped"), "/app").item);
  EXPECT_TRUE(program.start_of_mapping(0, 0x1000));
  EXPECT_FALSE(program.start_of_mapping(0x1000, 0x1000));
}

// patchelf puts a page of its own before the rest of the file.
TEST(Lookup, ACopyWithOtherOffsetsIsNamedByAddressOrBySize) {
  const Binary fixed(item_of(elf_of({.type = ET_EXEC}), "/app"));
  const uint64_t main = test::kElfExecBase + test::kElfTextOffset;
  EXPECT_EQ(fixed.address_of(main, test::kElfTextOffset + 0x1000, 0x2000, 0x1000), main);
  const Binary movable(item_of(elf_of({}), "/app"));
  EXPECT_EQ(movable.address_of(0x7004, 0x2004, 0x2000, 0x1000), test::kElfTextOffset + 4);
}

TEST(Lookup, AnItemIsCalledByItsIdItsPathOrItsName) {
  const Bundle bundle = bundle_with({program_with_id("abcd12", "/bin/one"),
                                     program_with_id("abcd34", "/bin/two"),
                                     {"ef56", kernel_named("6.1")}});
  for (const char* typed : {"abcd12", "ABCD1", "/bin/one", "one"}) {
    EXPECT_EQ(item_called(bundle, typed).name, "/bin/one") << typed;
  }
  EXPECT_EQ(item_called(bundle, "kernel").name, "6.1");
  EXPECT_EQ(thrown_by([&] { item_called(bundle, "abcd"); }).cure, "give the build id");
  EXPECT_THAT(thrown_by([&] { item_called(bundle, "/bin/twoo"); }).cure, HasSubstr("`/bin/two`"));
}

TEST(Lookup, NamesOfCppAndRustAreDemangled) {
  EXPECT_EQ(demangle("_ZN2ns3runEi", true), "ns::run(int)");
  EXPECT_EQ(demangle("_ZN2ns3runEi@@V1", false), "ns::run");
  EXPECT_EQ(demangle("_ZN4core3fmt5write17h0123456789abcdefE", false), "core::fmt::write");
  EXPECT_EQ(demangle("_Zebra", false), "_Zebra");
}

TEST(Lookup, WhatCompilersAndLinkersAddToANameIsDropped) {
  for (const char* symbol : {"memcpy@@GLIBC_2.14", "memcpy@GLIBC_2.2.5", "__GI_memcpy",
                             "memcpy.llvm.1234", "memcpy.lto_priv.0", "memcpy.abi0"}) {
    EXPECT_EQ(demangle(symbol, false), "memcpy") << symbol;
  }
  for (const char* symbol : {"f.part.0", "main.(*T[a@v1]).f", "@odd", "x.llvm.y"}) {
    EXPECT_EQ(demangle(symbol, false), symbol);
  }
}

TEST(Lookup, AVeryLongNameIsDemangled) {
  std::string symbol = "_Z1fI";
  for (int depth = 0; depth < 400; ++depth) symbol += "16a_long_type_nameI";
  symbol += "i" + std::string(401, 'E') + "vv";
  const std::string name = demangle(symbol, false);
  EXPECT_TRUE(name.starts_with("f<a_long_type_name<") && name.ends_with("> >"))
      << name.substr(0, 40);
}

constexpr uint64_t kSlide = 0x4000000;
constexpr uint64_t kModuleStart = 0xffffffffc0000000;

// A recording of a kernel that KASLR moved by kSlide.
class KernelNaming : public testing::Test {
 protected:
  KernelNaming() {
    recorded_.release = "6.1";
    recorded_.build_id = "ab12";
    recorded_.reference_symbol = "_stext";
    recorded_.reference_address = kStext + kSlide;
    recorded_.end = kStext + kSlide + 0x300;
  }

  // The function, or else why there is none.
  std::string name_at(uint64_t address, uint64_t time = 1) const {
    const Binary kernel(item_.value_or(BundleItem()));
    const auto find_module = [&](const std::string& name, const std::string&) {
      return name == "tiny" ? &module_ : nullptr;
    };
    const KernelNames names(recorded_, is_guest_, item_ ? &kernel : nullptr, boot_, find_module,
                            {&address, 1});
    const KernelNames::Location location =
        names.locate(address, names.modules().area_at(address, time));
    return location.symbol.empty() ? names.lack_at(location).cause : std::string(location.symbol);
  }

  test::CapturedLog log_;
  RecordedKernel recorded_;
  bool is_guest_ = false;
  std::optional<BundleItem> item_ = kernel_named("6.1");
  BootFiles boot_{"list"};
  Binary module_{keyed(released("in/tiny.ko"), "/tiny.ko").item};
};

TEST_F(KernelNaming, TheRecordingSaysHowFarEitherListMustMove) {
  EXPECT_EQ(name_at(kStext + kSlide + 0x210), "write");
  item_.reset();
  EXPECT_EQ(name_at(kStext + kSlide + 0x210), "no symbols for kernel 6.1 (build id ab12)");
  boot_.kallsyms = Bytes(kallsyms_at(3 * kSlide));
  EXPECT_EQ(name_at(kStext + kSlide + 0x210), "write");
}

TEST_F(KernelNaming, AListOfAnotherKernelIsNotUsed) {
  boot_.kallsyms = Bytes(replace_all(kallsyms_at(kSlide), "write", "wrong"));
  EXPECT_EQ(name_at(kStext + kSlide + 0x210), "write");
  EXPECT_THAT(log_.messages("no-kernel-names"), ElementsAre(HasSubstr("of another kernel")));
  item_.reset();
  recorded_.end += 0x100;
  EXPECT_EQ(name_at(kStext + kSlide + 0x210), "list is of another kernel");
  boot_.kallsyms = Bytes::borrow("0000000000000000 T _stext\n");
  EXPECT_EQ(name_at(kStext + kSlide + 0x210), "list has no addresses of kernel code");
}

TEST_F(KernelNaming, ABrokenLineIsMendedOrElseLeavesAGap) {
  for (const char* broken : {"wr[  1.5] random: crng init done\nite", "wr\n[  1.5] done"}) {
    boot_.kallsyms = Bytes(replace_all(kallsyms_at(kSlide), "write", broken));
    EXPECT_EQ(name_at(kStext + kSlide + 0x210), "write") << broken;
  }
  item_.reset();
  boot_.kallsyms = Bytes(replace_all(kallsyms_at(kSlide), "write", "wr[  1.5] done\nite"));
  EXPECT_EQ(name_at(kStext + kSlide + 0x110), "read");
  EXPECT_EQ(name_at(kStext + kSlide + 0x210), "some lines of list are broken");
}

TEST_F(KernelNaming, AModuleThatTookAnothersPlaceDoesNotLendItItsNames) {
  recorded_.module_history = {
      {"tiny", "", kModuleStart, kModuleStart + 0x1000, {}, {}, {10, 20}},
      {"other", "", kModuleStart, kModuleStart + 0x1000, {15, 30}, {15, 30}}};
  boot_.kallsyms = Bytes(kallsyms_at(kSlide) + "ffffffffc0000000 t probe\t[other]\n");
  EXPECT_EQ(name_at(kModuleStart + 5, 9), "tiny_start");
  EXPECT_THAT(name_at(kModuleStart + 5, 17), HasSubstr("two modules"));
  EXPECT_EQ(name_at(kModuleStart + 5, 31), "probe");
}

TEST_F(KernelNaming, WithoutABuildIdTheSizeMustFit) {
  recorded_.build_id = "";
  EXPECT_EQ(name_at(kStext + kSlide + 0x210), "write");
  recorded_.end += 0x100;
  EXPECT_EQ(name_at(kStext + kSlide + 0x210), "no symbols for kernel 6.1");
}

TEST_F(KernelNaming, WithoutAnAddressOnlyAKernelThatCannotMoveIsNamed) {
  recorded_.reference_address = 0;
  EXPECT_EQ(name_at(kStext + 0x210), "the recording does not say where the kernel lay");
  item_->kaslr = false;
  EXPECT_EQ(name_at(kStext + 0x210), "write");
}

TEST_F(KernelNaming, AGuestNeedsAListThatItsSamplesBearOut) {
  is_guest_ = true;
  EXPECT_THAT(name_at(kStext + kSlide + 0x210), HasSubstr("KASLR moves the guest's kernel"));
  boot_.no_kaslr = true;
  EXPECT_EQ(name_at(kStext + 0x210), "write");
  boot_.kallsyms = Bytes(kallsyms_at(kSlide));
  EXPECT_EQ(name_at(kStext + kSlide + 0x210), "write");
  EXPECT_EQ(name_at(kStext + 0x210), "the guest's kernel did not lie where list says");
}

TEST_F(KernelNaming, AModuleIsNamedFromItsFileOrFromAListOfThatBoot) {
  recorded_.modules = {{"tiny", "", kModuleStart, kModuleStart + 0x1000},
                       {"other", "", kModuleStart + 0x8000, kModuleStart + 0x9000}};
  EXPECT_EQ(name_at(kModuleStart + 5), "tiny_start");
  EXPECT_EQ(name_at(kModuleStart + 0x8010), "no symbols for the module other");
  boot_.kallsyms = Bytes(kallsyms_at(kSlide) + "ffffffffc0008000 t probe\t[other]\n");
  EXPECT_EQ(name_at(kModuleStart + 0x8010), "probe");
  boot_.kallsyms = Bytes(kallsyms_at(0) + "ffffffffc0008000 t probe\t[other]\n");
  EXPECT_EQ(name_at(kModuleStart + 0x8010), "no symbols for the module other");
  boot_.kallsyms = Bytes(kallsyms_at(kSlide) + "ffffffffc0008000 t probe\t[third]\n");
  EXPECT_THAT(name_at(kModuleStart + 0x8010), HasSubstr("modules came or went"));
}

}  // namespace
}  // namespace pack::symbols::samples
