#include "assemble/output/inject.h"

#include "assemble/workbench.h"
#include "formats/disk/ext4.h"
#include "formats/disk/squashfs.h"
#include "formats/image/layering.h"
#include "support/containers.h"

namespace pack::assemble {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::StartsWith;

class Injecting : public Workbench {
 protected:
  Injecting() {
    put({{"perf", perf_program()}});
    add("/sbin/init", static_program());
    add("/usr/bin/bare", elf({.type = ET_EXEC, .build_id = "bb02", .stripped = true}));
  }

  void add(const std::string& path, const std::string& data) {
    Entry entry = Entry::file(Bytes(data), 0755);
    entry.modified = {{1'600'000'000}};
    lay(root, ImagePath(path), entry);
  }
  std::string saved_tarball() const {
    std::string data;
    write_tarball(root, {Codec::none}, 7, [&](std::string_view piece) { data += piece; });
    put({{"a.tar", data}});
    return "a.tar";
  }

  // Gives the path of the new image.
  std::string inject(const std::string& image, const std::string& output = "out") {
    wishes.image = image;
    wishes.arch = Arch::x86_64;
    Manifest manifest = injection_manifest({});
    manifest.tools["perf"] = {Source::parse_argument("perf", "--tool"), {}};
    BuildOptions options;
    options.output = output;
    const auto original = prepare_injection(wishes, manifest, options);
    const BuildResult result = build(manifest, options);
    EXPECT_THAT(failed_checks(result.checks), IsEmpty());
    names = count_names(result.resolved);
    return output + "/" + result.record.image_file;
  }
  std::string refusal_of_injecting(const std::string& image, const std::string& output = "out") {
    return fetch::refusal_of([&] { inject(image, output); });
  }
  static Tree tree_in(const std::string& image) {
    return verify::OpenedImage::open(image, "").read(keep_all, {}).tree;
  }

  Tree root;
  InjectOptions wishes;
  NameCount names;
};

TEST_F(Injecting, EachFormatStaysAndOnlyGainsFiles) {
  write_ext4(root, 7, "a.ext4");
  write_squashfs(root, {Codec::zstd, 1}, 7, "a.squashfs");
  put({{"a.cpio", initrd_of(root)}, {"folder/sbin/note", "text"}});
  write_file("a.img", test::dos_disk_of({read_file("a.squashfs")}));
  const std::map<std::string, std::string> outputs{
      {"a.ext4", "rootfs.ext4"},       {"a.squashfs", "rootfs.squashfs"},
      {saved_tarball(), "rootfs.tar"}, {"a.cpio", "initrd.cpio"},
      {"a.img", "disk.img"},           {"folder", "rootfs.tar.gz"}};
  for (const auto& [image, name] : outputs) {
    ASSERT_EQ(inject(image), "out/" + name);
    const Tree made = tree_in("out");
    for (const auto& [path, entry] : tree_in(image)) {
      EXPECT_THAT(differences(entry, made.load(path)), IsEmpty()) << image << path.str();
      EXPECT_EQ(entry.modified, made.load(path).modified) << image << path.str();
    }
    EXPECT_EQ(text_in(made, "/usr/bin/trace"), perf_program());
    EXPECT_TRUE(read_file(inject("out/" + name, "twice")) == read_file("out/" + name)) << image;
  }
}

TEST_F(Injecting, AnotherPerfStaysAndNewFilesGetTheLabelOfTheirFolder) {
  add("/usr/bin/perf", "#!/sbin/init\n");
  const ExtendedAttributes label{{"security.selinux", "bin_t"}};
  root.find(ImagePath("/usr/bin"))->extended_attributes = label;
  const Tree made = tree_in(inject(saved_tarball()));
  EXPECT_EQ(text_in(made, "/usr/bin/perf"), "#!/sbin/init\n");
  EXPECT_EQ(text_in(made, "/usr/lib/pack/perf"), perf_program());
  EXPECT_EQ(made.load(ImagePath("/usr/bin/pack-record")).extended_attributes, label);
}

TEST_F(Injecting, NamesComeFromTheDebugPackageOfTheInstalledVersion) {
  add("/var/lib/dpkg/status", "Package: bare\nVersion: 1\nArchitecture: amd64\n");
  const fetch::StagedFiles debug{{"usr/lib/debug/.build-id/bb/02.debug",
                                  elf({.type = ET_EXEC, .build_id = "bb02", .debug_only = true})}};
  apt.publish("bare-dbgsym", "2", debug);
  inject(saved_tarball());
  EXPECT_EQ(names.programs, 2U);
  EXPECT_THAT(names.unnamed, ElementsAre("/usr/bin/bare"));
  EXPECT_EQ(apt.downloads, 0);

  apt.publish("bare-dbgsym", "1", debug);
  fs::remove_all(top / "cache");
  inject(saved_tarball());
  EXPECT_EQ(names.named_programs, 2U);
  Strings in_sbom;
  for (const Json& one : Json::parse(text_of("out/sbom.spdx.json"), "")["packages"].items()) {
    in_sbom.push_back(one["name"].text());
  }
  EXPECT_THAT(in_sbom, AllOf(Contains("bare"), Not(Contains("bare-dbgsym"))));
}

TEST_F(Injecting, AUkiGivesAnInitrdWithItsKernelAndCommandLine) {
  const std::string kernel = fetch::vmlinux_of("6.1.0", "cc03");
  write_file("a.efi", test::efi_program_of({{".cmdline", "rdinit=/sbin/init"},
                                            {".linux", kernel},
                                            {".initrd", initrd_of(root)}}));
  EXPECT_EQ(inject("a.efi"), "out/initrd.cpio");
  EXPECT_EQ(text_of("out/kernel"), kernel);
  EXPECT_EQ(text_of("out/cmdline"), "rdinit=/sbin/init\n");
  EXPECT_THAT(logged("not-signed"), HasSubstr("signature cannot survive"));
  inject("out", "again");
  EXPECT_EQ(text_of("again/kernel"), kernel);
}

TEST_F(Injecting, RefusesWhatWouldNotWorkOrWouldChangeTheInput) {
  put({{"cut", initrd_of(root).substr(0, 1000)}, {"folder/file", "x"}});
  EXPECT_THAT(refusal_of_injecting("cut"), HasSubstr("would never get to what is added"));
  EXPECT_THAT(refusal_of_injecting("folder", "folder/out"), StartsWith("output-is-input"));
  write_squashfs(root, {Codec::gzip}, 7, "a");
  put({{"protected", text_of("a") + std::string("verity\0\0\1\0\0\0", 12)}});
  EXPECT_THAT(refusal_of_injecting("protected"), HasSubstr("pass --format squashfs"));
  wishes.format = OutputFormat::squashfs;
  EXPECT_EQ(inject("protected"), "out/rootfs.squashfs");
}

TEST_F(Injecting, ADiskRemembersWhichPartitionGotPerf) {
  write_squashfs(root, {Codec::gzip}, 7, "a");
  write_file("a.img", test::dos_disk_of({read_file("a"), read_file("a")}));
  inject("a.img:2");
  EXPECT_EQ(text_in(tree_in("out"), "/usr/bin/perf"), perf_program());
  EXPECT_EQ(text_in(tree_in("out:1"), "/usr/bin/perf"), "(no such file)");
}

TEST_F(Injecting, WarnsOfWhatIsOddInTheOriginal) {
  lay(root, ImagePath("/sbin/init"), Entry::symlink("gone"));
  put({{"two.tar", text_of(saved_tarball()) + fetch::tarball_of({{"tool", perf_program()}})},
       {"wrapped.tar", fetch::tarball_of({{"folder/sbin/init", static_program()}})}});
  inject("two.tar");
  EXPECT_THAT(logged("left-out"), HasSubstr("after its end"));
  EXPECT_THAT(verify::OpenedImage::open("two.tar", "").read(keep_all, {}).hidden.at(0).data.view(),
              HasSubstr("perf record"));
  EXPECT_EQ(logged("not-a-root"), "");
  inject("wrapped.tar");
  EXPECT_THAT(logged("not-a-root"), HasSubstr("only folder at its top"));
}

TEST(DebugArchives, AreThoseOfTheImagesRelease) {
  const auto suites = [](const std::string& codename, const std::string& mirror) {
    Strings found;
    for (const auto& archives : fetch::debug_archives(codename, {.mirror = mirror})) {
      for (const auto& archive : archives) found.push_back(archive.suite);
    }
    return found;
  };
  EXPECT_THAT(suites("buzz", ""), ElementsAre("buzz", "buzz-debug", "buzz-proposed-updates-debug",
                                              "buzz-security-debug"));
  EXPECT_THAT(suites("buzz", "folder"), ElementsAre("buzz", "buzz-debug"));
  EXPECT_THAT(suites("buzz", "none"), ElementsAre("buzz"));
  EXPECT_THAT(suites("../a b", ""), IsEmpty());
}

}  // namespace
}  // namespace pack::assemble
