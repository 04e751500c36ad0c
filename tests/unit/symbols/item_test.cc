#include "symbols/bundle/item.h"

#include <gmock/gmock.h>

#include "formats/archive/codec.h"
#include "samples.h"
#include "symbols/bundle/index.h"
#include "symbols/bundle/kernel_stand_in.h"
#include "symbols/bundle/layout.h"

namespace pack::symbols::samples {
namespace {

using test::build_elf;
using test::thrown_by;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using Kind = BundleItem::Kind;

Strings symbols_in(const Bytes& file) {
  Strings symbols;
  ElfFile::open(file)->for_each_symbol([&](const ElfSymbol& symbol) {
    symbols.push_back(fmt::format("{:x} {}", symbol.address, symbol.name));
  });
  return symbols;
}

Strings paths_and_links(const FileList& files) {
  Strings lines;
  for (const auto& [path, data, link] : files) {
    lines.push_back(link.empty() ? path : path + " -> " + link);
  }
  return lines;
}

BundleItem with_mini_debug_info(const std::string& packed) {
  const test::ElfSpec spec{
      .build_id = "ab12", .sections = {{".gnu_debugdata", packed}}, .stripped = true};
  return combine("ab12", {}, item_of(elf_of(spec), "/bin/app"));
}

TEST(BundleItem, SaysWhatAFileIsAndHolds) {
  const std::vector<std::pair<test::ElfSpec, std::string>> cases{
      {{.stripped = true}, "file /f code /f"},
      {{}, "file /f names /f"},
      {{.sections = {some_dwarf()}}, "file /f full /f"},
      {{.debug_only = true}, "file /f names "},
      {{.soname = "linux-vdso.so.1"}, "vdso [vdso] names "}};
  for (const auto& [spec, expected] : cases) {
    const BundleItem item = item_of(elf_of(spec), "/f");
    EXPECT_EQ(
        join({to_string(item.kind), item.name, to_string(item.holds), join(item.paths, ",")}, " "),
        expected);
  }
}

TEST(BundleItem, WithoutABuildIdTheCodeIsTheKey) {
  const std::string key = bundle_key(elf_of({}));
  EXPECT_TRUE(is_content_key(key));
  EXPECT_EQ(bundle_key(elf_of({.stripped = true})), key);
  EXPECT_NE(bundle_key(elf_of({.functions = {{"main", "\x90\xc3"}}})), key);
  EXPECT_EQ(bundle_key(elf_of({.build_id = "ab12"})), "ab12");
  for (const char* wrong : {"ab", "AB12", "../ab12", "sha256-"}) {
    EXPECT_FALSE(is_build_id(wrong) || is_content_key(wrong)) << wrong;
  }
}

TEST(BundleItem, AProgramAndItsDebugFileAreJoinedInEitherOrder) {
  const BundleItem program = keyed(released("in/stripped"), "/bin/app").item;
  const BundleItem debug = keyed(released("in/stripped-symbols"), "/app.dbg").item;
  for (const BundleItem& item :
       {combine(kStripped, program, debug), combine(kStripped, debug, program)}) {
    EXPECT_EQ(item.name, "/bin/app");
    EXPECT_EQ(item.holds, Holds::full);
    EXPECT_TRUE(item.has_code() && item.debug.empty());
    EXPECT_THAT(symbols_in(item.elf), Contains("400144 hidden_leaf"));
  }
}

TEST(BundleItem, APoorerCopyAddsOnlyItsPath) {
  const BundleItem known = program_with_id("ab12", "/bin/z").item;
  const BundleItem item =
      combine("ab12", known, item_of(elf_of({.build_id = "ab12", .stripped = true}), "/bin/a"));
  EXPECT_EQ(item.elf, known.elf);
  EXPECT_THAT(item.paths, ElementsAre("/bin/a", "/bin/z"));
}

TEST(BundleItem, TwoProgramsWithOneBuildIdAreRefused) {
  for (const test::ElfSpec::Function& function :
       {test::ElfSpec::Function{"renamed"}, test::ElfSpec::Function{"main", "\x90\xc3"}}) {
    const BundleItem other = item_of(elf_of({.build_id = "ab12", .functions = {function}}), "/b");
    const Diagnostic error =
        thrown_by([&] { combine("ab12", program_with_id("ab12", "/a").item, other); });
    EXPECT_EQ(error.id, "build-id-clash");
    EXPECT_THAT(error.cause, HasSubstr("/a and /b differ"));
  }
}

TEST(BundleItem, MiniDebugInfoBecomesASymbolTableIfItIsOfThatBuild) {
  const auto packed = [](const std::string& id) {
    return compress({Codec::xz, 0}, build_elf({.build_id = id, .debug_only = true}).view());
  };
  const test::CapturedLog log;
  EXPECT_THAT(symbols_in(with_mini_debug_info(packed("ab12")).elf), Contains("1000 main"));
  EXPECT_THAT(log.all, IsEmpty());
  EXPECT_EQ(with_mini_debug_info(packed("cd34")).holds, Holds::code);
  EXPECT_EQ(with_mini_debug_info(packed("ab12").substr(0, 60)).holds, Holds::code);
  EXPECT_THAT(log.messages("file-not-used"),
              ElementsAre(HasSubstr("of another build"), HasSubstr("damaged")));
}

TEST(BundleItem, OfTwoListsOfAKernelTheRicherStaysAtTheLinkedAddresses) {
  BundleItem booted = kernel_named("6.1", 0x200000);
  booted.kallsyms = Bytes(kallsyms_at(0x200000) + "ffffffff81200180 t helper\n");
  const BundleItem linked = kernel_named("6.1");
  for (const BundleItem& item :
       {combine("ab12", booted, linked), combine("ab12", linked, booted)}) {
    EXPECT_TRUE(item.has_link_addresses);
    EXPECT_THAT(std::string(item.kallsyms.view()), HasSubstr("ffffffff81000180 t helper\n"));
  }
  booted.kallsyms = Bytes(replace_all(kallsyms_at(0), "200 T", "210 T"));
  const Diagnostic error = thrown_by([&] { combine("ab12", linked, booted); });
  EXPECT_EQ(error.id, "wrong-kernel");
  EXPECT_THAT(error.cause, HasSubstr("where write is"));
}

TEST(BundleItem, ProgramsAndKernelsAreCutDownSeparately) {
  BundleItem kernel = kernel_named("6.1");
  take_best_files(kernel, {elf_of({.build_id = "ab12", .sections = {some_dwarf()}})});
  const Items items{keyed(released("in/app"), "/app"), {"ab12", kernel}};
  EXPECT_EQ(holdings(at_level(items, Holds::full, Holds::names)),
            (Holdings{{kApp, "/app full"}, {"ab12", "6.1 names"}}));
  const Items cut = at_level(items, Holds::names, Holds::full);
  EXPECT_EQ(holdings(cut), (Holdings{{kApp, "/app names"}, {"ab12", "6.1 full"}}));
  EXPECT_THAT(symbols_in(bundle_with(cut).find(kApp)->elf), Contains("283 hidden_leaf"));
}

TEST(BundleLayout, EachToolIsLedToWhatItCanRead) {
  EXPECT_THAT(paths_and_links(files_of("ab12", program_with_id("ab12").item)),
              ElementsAre("objects/ab12/elf", "objects/ab12/debug -> elf",
                          ".build-id/ab/12.debug -> ../../objects/ab12/elf",
                          "buildid/ab12/debuginfo -> ../../objects/ab12/elf",
                          "buildid/ab12/executable -> ../../objects/ab12/elf",
                          ".build-id/ab/12 -> ../../objects/ab12"));
  const BundleItem debug = item_of(elf_of({.build_id = "ab12", .debug_only = true}), "/d");
  EXPECT_THAT(paths_and_links(files_of("ab12", debug)),
              ElementsAre("objects/ab12/debug", ".build-id/ab/12.debug -> ../../objects/ab12/debug",
                          "buildid/ab12/debuginfo -> ../../objects/ab12/debug"));
  EXPECT_THAT(paths_and_links(files_of("ab12", kernel_named("6.1"))),
              ElementsAre("[kernel.kallsyms]/ab12/kallsyms", "[kernel.kallsyms]/ab12/elf",
                          ".build-id/ab/12 -> ../../[kernel.kallsyms]/ab12"));
}

TEST(BundleLayout, OnlyAPathThatIsCertainAndInsideGetsALink) {
  const auto at = [](const Strings& paths) { return BundleItem{.name = paths[0], .paths = paths}; };
  const Listing listing{{"sha256-aaaa", at({"/one", "/both", "/../out", "/.debug/x"})},
                        {"sha256-bbbb", at({"/both"})},
                        {"cccc", at({"/has-id"})}};
  EXPECT_THAT(paths_and_links(links_by_path(listing)),
              ElementsAre("symfs/.debug/.build-id -> ../../.build-id",
                          "symfs/one -> ../objects/sha256-aaaa/elf"));
}

TEST(BundleLayout, TheReleasedListIsWrittenAsItWasRead) {
  const Bytes text = released("out/symbols/bundle.json");
  const Listing listing = parse_listing(text, "list");
  EXPECT_EQ(listing.at(kKernel).kind, Kind::kernel);
  EXPECT_EQ(listing.at(kKernel).vdso, kVdso);
  EXPECT_EQ(listing.at(kStripped).holds, Holds::code);
  EXPECT_EQ(listing_text(listing), text.view());
  const Bytes escaping(replace_all(text.view(), kApp, "../out"));
  EXPECT_EQ(thrown_by([&] { parse_listing(escaping, "list"); }).id, "damaged-bundle");
}

TEST(KernelStandIn, HasTheBuildIdAndTheNamesThatPerfTakes) {
  const Bytes file = kernel_stand_in("ab12cd", kallsyms_at(0) + "ffffffff81000400 r constant\n");
  EXPECT_EQ(ElfFile::open(file)->build_id(), "ab12cd");
  EXPECT_EQ(ElfFile::open(file)->section(".text")->address, kStext);
  EXPECT_THAT(symbols_in(file), ElementsAre("ffffffff81000000 _stext", "ffffffff81000100 read",
                                            "ffffffff81000200 write", "ffffffff81000300 _etext"));
  EXPECT_THAT(symbols_in(kernel_stand_in("ab12", "")), Contains("ffffffff81000000 [unknown]"));
}

TEST(DebuginfoIndex, KeepsItsFilesAndItsKernel) {
  const DebuginfoIndex written{{{"/bin/perf", "", "sha256-aaaa", "names", true}},
                               DebuginfoIndex::KernelEntry{"6.1", "ab12", "full"}};
  EXPECT_THAT(written.text(), HasSubstr(R"("build_id": null)"));
  const DebuginfoIndex read = DebuginfoIndex::parse(Bytes(written.text()));
  EXPECT_TRUE(read.files.at(0).is_tool);
  EXPECT_EQ(read.files[0].key, "sha256-aaaa");
  EXPECT_EQ(read.kernel->holds, "full");
  EXPECT_FALSE(DebuginfoIndex::parse(Bytes(DebuginfoIndex().text())).kernel);
}

}  // namespace
}  // namespace pack::symbols::samples
