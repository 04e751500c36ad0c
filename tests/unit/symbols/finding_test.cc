#include <gmock/gmock.h>

#include "base/hash.h"
#include "formats/archive/codec.h"
#include "formats/elf/section_table.h"
#include "samples.h"
#include "symbols/bundle/store.h"
#include "symbols/find/gather.h"
#include "symbols/find/kernel_items.h"

namespace pack::symbols::samples {
namespace {

using test::build_elf;
using test::thrown_by;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Pair;

Root root_of_files(const std::map<std::string, Bytes>& files) {
  Tree tree;
  for (const auto& [name, data] : files) {
    ImagePath path;
    for (const fs::path& part : fs::path(name).relative_path()) {
      path = path / part.native();
      if (tree.find(path) == nullptr) tree.set(path, Entry::dir());
    }
    tree.set(path, Entry::file(data));
  }
  return std::make_shared<const Tree>(std::move(tree));
}

Bytes debug_file_with_id(const std::string& id) {
  return build_elf({.build_id = id, .debug_only = true});
}

// dwz leaves a file with a build id and DWARF, and with no section for code.
Bytes dwz_file_with_id(const std::string& id) {
  const ElfFile file =
      elf_of({.type = ET_REL, .build_id = id, .sections = {some_dwarf()}, .stripped = true});
  std::vector<Section> table = section_table(file);
  std::erase_if(table, [](const Section& section) { return section.name == ".text"; });
  return with_section_table(file, table)->data();
}

// The program lies at /bin/app, with other files around it.
class DebugFiles : public testing::Test {
 protected:
  fetch::FoundFile among(std::map<std::string, Bytes> files) const {
    files["/bin/app"] = program_;
    return {Entry::file(program_), "app", root_of_files(files), ImagePath("/bin/app")};
  }
  std::string found_among(const std::map<std::string, Bytes>& files,
                          bool trusts_sibling = false) const {
    const auto file =
        find_debug_file(*ElfFile::open(program_), among(files), trusts_sibling, places_);
    return file ? file->name : "";
  }
  BundleItem item_among(const std::map<std::string, Bytes>& files) const {
    return item_with_debug_files(*ElfFile::open(program_), "/bin/app", among(files), {}, places_);
  }

  test::CapturedLog log_;
  Bytes program_ = build_elf({.build_id = "ab12", .stripped = true});
  Bytes debug_ = debug_file_with_id("ab12");
  DebugPlaces places_;
};

TEST_F(DebugFiles, AreSoughtInTheOrderOfTheManual) {
  program_ = build_elf({.build_id = "ab12",
                        .sections = {test::elf_debuglink("linked", crc32(debug_))},
                        .stripped = true});
  places_.download = [&](const std::string&) { return debug_; };
  std::map<std::string, Bytes> files;
  EXPECT_EQ(found_among(files), "what a debuginfod server has for ab12");
  places_.roots = {root_of_files({{"/buildid/ab12/debuginfo", debug_}})};
  EXPECT_EQ(found_among(files), "/buildid/ab12/debuginfo");
  for (const char* better :
       {"/usr/lib/debug/.build-id/ab/12.debug", "/bin/app.debug", "/bin/app.dbg",
        "/usr/lib/debug/bin/linked", "/bin/.debug/linked", "/bin/linked"}) {
    files[better] = debug_;
    EXPECT_EQ(found_among(files), better);
  }
  EXPECT_THAT(log_.all, IsEmpty());
}

TEST_F(DebugFiles, OneOfAnotherBuildIsAnErrorUnlessALaterOneIsRight) {
  const Bytes stale = debug_file_with_id("cd34");
  for (const char* path : {"/bin/app.dbg", "/usr/lib/debug/.build-id/ab/12.debug"}) {
    const Diagnostic error = thrown_by([&] { found_among({{path, stale}}); });
    EXPECT_EQ(error.id, "wrong-debug-file");
    EXPECT_EQ(error.cause, std::string(path) +
                               " is not the debug file of app: its build id is "
                               "cd34, and the program's is ab12");
  }
  EXPECT_EQ(found_among({{"/bin/app.dbg", stale}, {"/bin/app.debug", debug_}}), "/bin/app.debug");

  program_ = build_elf({.build_id = "ab12"});
  EXPECT_EQ(found_among({{"/bin/app.dbg", stale}}), "");
  EXPECT_EQ(log_.messages("wrong-debug-file").size(), 1U);
}

TEST_F(DebugFiles, TheChecksumOfALinkMustBeRight) {
  program_ = build_elf(
      {.build_id = "ab12", .sections = {test::elf_debuglink("linked", 1)}, .stripped = true});
  const Diagnostic error = thrown_by([&] { found_among({{"/bin/linked", debug_}}); });
  EXPECT_THAT(error.cause, HasSubstr("its CRC is not the one"));
}

TEST_F(DebugFiles, ASiblingThatNothingProvesMustBeAskedFor) {
  program_ = build_elf({.stripped = true});
  const std::map<std::string, Bytes> files{{"/bin/app.dbg", debug_file_with_id("")}};
  EXPECT_EQ(found_among(files), "");
  EXPECT_THAT(log_.messages("wrong-debug-file"), ElementsAre(HasSubstr("name it with `debug:`")));
  EXPECT_EQ(found_among(files, true), "/bin/app.dbg");
  EXPECT_EQ(log_.messages("unproven-debug-file").size(), 1U);
}

TEST_F(DebugFiles, ThoseOfModulesLieInAFolderOfTheirKernelSPackage) {
  program_ = build_elf({.type = ET_REL, .build_id = "ab12"});
  debug_ = build_elf({.type = ET_REL, .build_id = "ab12", .debug_only = true});
  EXPECT_EQ(found_among({{"/debug-files/bin/app.dbg", debug_}}), "/debug-files/bin/app.dbg");

  Kernel kernel;
  kernel.release = "6.1";
  kernel.debug_package = root_of_files({{"/usr/lib/debug/lib/modules/6.1/fs/a-b.ko.debug", debug_},
                                        {"/usr/lib/debug/lib/modules/6.1/vmlinux", debug_},
                                        {"/usr/lib/debug/lib/modules/6.2/c.ko", debug_}});
  EXPECT_THAT(
      module_debug_files(kernel),
      ElementsAre(Pair("a_b", ImagePath("/usr/lib/debug/lib/modules/6.1/fs/a-b.ko.debug"))));
}

TEST_F(DebugFiles, ADwzFileIsFoundByPathOrIdAndIsStoredWithItsProgram) {
  const std::string link = std::string("/usr/lib/debug/.dwz/all") + '\0' + "\xcd\x34";
  program_ =
      build_elf({.build_id = "ab12", .sections = {some_dwarf(), {".gnu_debugaltlink", link}}});
  const Bytes dwz = dwz_file_with_id("cd34");
  for (const char* path : {"/usr/lib/debug/.dwz/all", "/.dwz/all", "/.build-id/cd/34.debug"}) {
    EXPECT_TRUE(item_among({{path, dwz}}).alternate == dwz) << path;
  }
  const TempDir folder;
  store(folder.path(), {{"ab12", item_among({{"/.dwz/all", dwz}})}}, 0);
  const Bundle bundle = Bundle::open(folder.path());
  EXPECT_EQ(holdings(bundle), (Holdings{{"ab12", "/bin/app full"}, {"cd34", "[dwz] full"}}));
  EXPECT_TRUE(bundle.find("ab12")->alternate == dwz);

  const Bytes other = dwz_file_with_id("ef56");
  EXPECT_EQ(thrown_by([&] {
              item_among({{"/usr/lib/debug/.dwz/all", other}});
            }).id,
            "wrong-debug-file");
  EXPECT_TRUE(item_among({}).alternate.empty());
  EXPECT_EQ(log_.messages("missing-dwz").size(), 1U);
}

TEST_F(DebugFiles, ASplitUnitThatIsAbsentIsAWarningAndOneThatIsStaleAnError) {
  program_ = released("in/split");
  const Bytes dwo = released("in/split-app.dwo");
  EXPECT_THAT(item_among({{"/bin/split-app.dwo", dwo}}).split, ElementsAre(dwo));
  EXPECT_THAT(item_among({}).split, IsEmpty());
  EXPECT_THAT(log_.messages("missing-split-dwarf"), ElementsAre(HasSubstr("split-app.dwo")));
  const Diagnostic error = thrown_by([&] { item_among({{"/bin/app.dwp", dwo.slice(0, 900)}}); });
  EXPECT_EQ(error.id, "wrong-debug-file");
  EXPECT_THAT(error.cause, HasSubstr("with id 19b2512be8c50df9"));
}

class Gathering : public testing::Test {
 protected:
  fetch::Source file(const std::string& name, const Bytes& data) const {
    write_file(folder_ / name, data);
    return source(name);
  }
  fetch::Source source(const std::string& name) const {
    return fetch::Source::parse_argument(folder_ / name, "");
  }
  Items gathered(const std::vector<fetch::Source>& files) {
    fetch::SourceContext context{Cache(folder_ / "cache"), fetch::Inputs(folder_.path()),
                                 fetch::LockFile(), true};
    fetch::Sources sources(context, Arch::x86_64);
    options_.files = files;
    return gather(options_, sources);
  }
  Diagnostic refusal(const std::vector<fetch::Source>& files) {
    return thrown_by([&] { gathered(files); });
  }

  test::CapturedLog log_;
  TempDir folder_;
  GatherOptions options_;
};

TEST_F(Gathering, ADirectoryGivesItsProgramsModulesAndKernels) {
  file("root/bin/app", released("in/stripped"));
  fs::create_hard_link(folder_ / "root/bin/app", folder_ / "root/bin/twin");
  file("root/bin/app.o", build_elf({.type = ET_REL, .build_id = "ab12"}));
  file("root/etc/motd", Bytes(std::string("hello")));
  file("root/lib/tiny.ko.gz", Bytes(compress({Codec::gzip}, released("in/tiny.ko").view())));
  file("root/vmlinuz-broken", Bytes(std::string(100, '\0')));
  file("debug/.build-id/a3/" + std::string(kStripped + 2) + ".debug",
       released("in/stripped-symbols"));
  options_.search = {source("debug")};
  const Items items = gathered({source("root")});
  EXPECT_EQ(holdings(items),
            (Holdings{{kStripped, "/bin/app full"}, {kModule, "/lib/tiny.ko.gz full"}}));
  EXPECT_THAT(items.at(0).item.paths, ElementsAre("/bin/app", "/bin/twin"));
  EXPECT_THAT(log_.messages("file-not-used"), ElementsAre(HasSubstr("vmlinuz-broken")));
  EXPECT_EQ(refusal({source("root/etc")}).id, "no-symbols");
}

TEST_F(Gathering, ABundleGivesAllThatItHas) {
  EXPECT_EQ(gathered({file("old.tar.zst", released("symbols.tar.zst"))}).size(), 9U);
}

TEST_F(Gathering, APathNamesTheOneProgram) {
  options_.path = "/sbin/init";
  const fetch::Source app = file("app", released("in/app"));
  EXPECT_EQ(holdings(gathered({app})), (Holdings{{kApp, "/sbin/init full"}}));
  EXPECT_EQ(refusal({app, file("later", released("in/later"))}).id, "usage");
}

TEST_F(Gathering, ADebugFileWithNoBuildIdNeedsItsProgram) {
  const fetch::Source debug = file("names", debug_file_with_id(""));
  EXPECT_EQ(refusal({debug}).id, "debug-file-alone");
  const Items items = gathered({debug, file("app", build_elf({.stripped = true}))});
  EXPECT_EQ(items.at(0).item.holds, Holds::names);
  EXPECT_EQ(log_.messages("by-path").size(), 1U);
}

TEST_F(Gathering, AKernelComesWithItsNamesItsConfigAndItsVdso) {
  const ElfFile vmlinux = *ElfFile::open(released("in/vmlinux"));
  std::vector<Section> table = section_table(vmlinux);
  for (const char* name : {".init.text", "__param"}) table.push_back({name, {}});
  const fetch::Source kernel = file("vmlinux", with_section_table(vmlinux, table)->data());
  EXPECT_THAT(refusal({kernel}).cause, HasSubstr("no names were found"));

  file("config-6.1.0-tiny", released("in/config"));
  const Items items = gathered({kernel, file("System.map", released("in/System.map")), kernel});
  EXPECT_EQ(holdings(items), (Holdings{{kKernel, "6.1.0-tiny names"}, {kVdso, "[vdso] code"}}));
  EXPECT_EQ(items.back().item.vdso, kVdso);
  EXPECT_EQ(items.back().item.kaslr, false);
  EXPECT_TRUE(items.back().item.has_link_addresses);
}

TEST_F(Gathering, AListOfNamesAloneNeedsABuildId) {
  const fetch::Source list = file("kallsyms", Bytes(kallsyms_at(0x200000)));
  EXPECT_THAT(refusal({list}).cure, HasSubstr("--build-id"));
  options_.build_id = "ab12";
  const Items items = gathered({list});
  EXPECT_EQ(items.at(0).item.kallsyms.view(), kallsyms_at(0x200000));
  EXPECT_FALSE(items[0].item.has_link_addresses);
  EXPECT_THAT(refusal({file("cut", Bytes(kallsyms_at(0).substr(0, 50)))}).cause,
              HasSubstr("is cut short"));
  EXPECT_EQ(refusal({file("app", released("in/app"))}).id, "usage");
}

TEST_F(Gathering, WhatCannotBeTakenIsRefusedWithItsOwnCause) {
  EXPECT_EQ(refusal({file("notes", Bytes(std::string("hello\n")))}).id, "no-symbols");
  EXPECT_EQ(refusal({file("zeros", Bytes(std::string(100, '\0')))}).id, "no-symbols");
  EXPECT_EQ(refusal({file("cut", released("in/app").slice(0, 2000))}).id, "damaged-elf");

  // The header of an arm64 Image, and a config that cannot be unpacked.
  std::string image(64, '\0');
  image.replace(56, 4, "ARM\x64");
  image += "IKCFG_ST\x1f\x8b" + std::string(40, '\xff') + "IKCFG_ED";
  EXPECT_THAT(refusal({file("Image", Bytes(image))}).message(), HasSubstr("built-in config"));
}

}  // namespace
}  // namespace pack::symbols::samples
