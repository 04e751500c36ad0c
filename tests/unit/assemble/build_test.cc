#include "assemble/output/demands.h"
#include "assemble/output/depfile.h"
#include "assemble/output/update_rootfs.h"
#include "assemble/workbench.h"
#include "base/hash.h"
#include "formats/image/layering.h"

namespace pack::assemble {
namespace {

using fetch::refusal_of;
using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::StartsWith;

TEST_F(AssembleBuild, RecordDescribesTheImageItsEntriesAndItsInputs) {
  ASSERT_THAT(run(R"(limits: {image: 1KiB}
checks: {allow: [links, links]}
contents:
  - {file: /init, text: first}
  - {program: /init, from: app})"),
              IsEmpty());
  EXPECT_THAT(list_directory("out"),
              ElementsAre("build.json", "igvm", "initrd.cpio.gz", "sbom.spdx.json", "symbols"));
  EXPECT_EQ(text_in(image_in("out/initrd.cpio.gz"), "/init"), static_program());

  const Json record = json_in("out/build.json");
  EXPECT_EQ(record["manifest"].text(), "m.yaml");
  EXPECT_EQ(record["image"]["sha256"].text(), sha256(read_file("out/initrd.cpio.gz")));
  EXPECT_EQ(record["image"]["size"].number(), fs::file_size("out/initrd.cpio.gz"));
  EXPECT_EQ(record["image"]["compression"].text(), "gzip:5");
  EXPECT_EQ(record["limits"]["image"].number(), 1024U);
  EXPECT_THAT(record["allowed_failures"].texts(), ElementsAre("links"));
  EXPECT_EQ(record["outputs"].texts(), paths_under("out"));
  const Json entry = record["entries"].items().at(0);
  EXPECT_EQ(entry["origin"].text(), "m.yaml:6");
  EXPECT_THAT(entry["replaces"].texts(), ElementsAre("m.yaml:5"));
  Strings inputs;
  for (const Json& input : record["inputs"].items()) {
    inputs.push_back(input["source"].text());
    EXPECT_EQ(input["sha256"].text(), sha256(read_file(inputs.back())));
  }
  EXPECT_THAT(inputs, ElementsAre("app", "bench.yaml", "m.yaml"));
}

TEST_F(AssembleBuild, SbomAndLockFileNameEachPackage) {
  const std::string deb = apt.publish("g++", "4:12+b1", {{"init", static_program()}});
  set_variable("SOURCE_DATE_EPOCH", "1000000000");
  ASSERT_THAT(run("contents: [{program: /init, from: 'apt:g++'}]"), IsEmpty());
  const Json sbom = json_in("out/sbom.spdx.json");
  EXPECT_EQ(sbom["creationInfo"]["created"].text(), "2001-09-09T01:46:40Z");
  const std::vector<Json> packages = sbom["packages"].items();
  const std::vector<Json> relationships = sbom["relationships"].items();
  ASSERT_EQ(packages.size(), 4U);
  ASSERT_EQ(relationships.size(), 4U);
  for (size_t i = 0; i < packages.size(); ++i) {
    EXPECT_EQ(packages[i]["SPDXID"].text(),
              i == 0 ? "SPDXRef-Image" : fmt::format("SPDXRef-Source-{}", i));
    EXPECT_EQ(relationships[i]["relatedSpdxElement"].text(), packages[i]["SPDXID"].text());
  }
  EXPECT_EQ(packages[1]["externalRefs"].items().at(0)["referenceLocator"].text(),
            "pkg:deb/debian/g%2B%2B@4%3A12%2Bb1?arch=amd64");
  EXPECT_EQ(packages[1]["checksums"].items().at(0)["checksumValue"].text(), sha256(deb));
  EXPECT_THAT(text_of("m.lock"), AllOf(HasSubstr(sha256(deb)), Not(HasSubstr("secret"))));
}

TEST_F(AssembleBuild, RebuildOverItsOwnInputsGivesTheSameBytesAndKeepsForeignFiles) {
  const std::string body = "contents: [{tree: /src, from: .}]";
  options.depfile = "m.d";
  run(body);
  const std::string record = text_of("out/build.json");
  put({{"out/notes", "mine"}});
  options.fetch.no_cache = true;
  run(body);
  EXPECT_EQ(text_of("out/build.json"), record);
  EXPECT_EQ(text_of("out/notes"), "mine");
  EXPECT_THAT(text_of("m.d"), AllOf(StartsWith("out/initrd.cpio.gz: \\\n"), HasSubstr("/app:\n")));
  EXPECT_THAT(build_refusal("contents: [layer: out/initrd.cpio.gz, dir: /more]"),
              StartsWith("output-is-input"));
}

TEST_F(AssembleBuild, FailedCheckAndDryRunWriteNothing) {
  EXPECT_THAT(run(bootable + "limits: {image: 10}"), ElementsAre(StartsWith("limits: ")));
  options.dry_run = true;
  EXPECT_THAT(run(bootable), IsEmpty());
  EXPECT_THAT(run("init: /absent"), ElementsAre(StartsWith("init: there is no /absent")));
  EXPECT_FALSE(is_present("out"));
}

TEST_F(AssembleBuild, RootFilesystemReplacesAnEarlierImage) {
  options.format = OutputFormat::tar;
  run(bootable + "compression: none");
  EXPECT_EQ(text_in(read_archive(read_file("out/rootfs.tar"), "tar"), "/init"), static_program());
  options.format = OutputFormat::dir;
  run(bootable);
  EXPECT_EQ(text_of("out/rootfs/init"), static_program());
  EXPECT_THAT(list_directory("out"),
              ElementsAre("build.json", "rootfs", "sbom.spdx.json", "symbols"));
  EXPECT_EQ(json_in("out/build.json")["image"]["format"].text(), "dir");
}

TEST_F(AssembleBuild, BadSettingsAreRefusedWithTheirPlace) {
  EXPECT_THAT(build_refusal("checks: {allow: perf}"),
              StartsWith("unknown-check m.yaml:2: the check `perf` cannot"));
  EXPECT_THAT(build_refusal("kernel: {require: nonsense}"),
              StartsWith("unknown-capability m.yaml:2"));
  set_variable("SOURCE_DATE_EPOCH", "4294967296");
  EXPECT_THAT(build_refusal(bootable), StartsWith("bad-value SOURCE_DATE_EPOCH is `4294967296`"));
}

TEST(AssembleDepfile, NamesAreEscapedOrRefused) {
  EXPECT_EQ(make_depfile("o t", {"a#$", "b:"}), "o\\ t: \\\n  a\\#$$ \\\n  b\\:\na\\#$$:\nb\\::\n");
  EXPECT_THAT(refusal_of([] { make_depfile("o", {"a;b"}); }), StartsWith("bad-depfile-name"));
}

TEST_F(AssembleBuild, ManifestCanBeDemandedOfAnImage) {
  manifest_of("init: /app\ncontents: [{program: /app, from: app}, {file: /motd, text: hi}]");
  Tree tree;
  lay(tree, ImagePath("app"), Entry::file(Bytes(static_program()), 0755));
  verify::Subject subject;
  subject.tree = &tree;
  EXPECT_FALSE(demand_manifest(subject, "m.yaml", {}, {}));
  EXPECT_THAT(failed_checks(verify::run_checks(subject)),
              ElementsAre(AllOf(StartsWith("contents: "), HasSubstr("/motd"))));
}

class AssembleUpdateRootfs : public AssembleBuild {
 protected:
  AssembleUpdateRootfs() {
    put({{"pkg/meta.json", "{}"}, {"info.json", "info"}, {"lists/main", R"(
file /underhill-init ${OPENHCL_OPENVMM_PATH} 0755 0 0
file /info ${OPENHCL_BUILD_INFO} 0644 0 0
#[cfg($OPENHCL_KERNEL_ARCH == "x64")]
file /meta pkg/meta.json 0644 0 0
)"}});
    script.program = "app";
    script.output = "initrd.gz";
    script.package_root = script.kernel_modules = "pkg";
    script.kernel_metadata = "pkg/meta.json";
    script.build_info = "info.json";
    script.rootfs_configs = {"lists/main"};
  }

  UpdateRootfsOptions script;
};

TEST_F(AssembleUpdateRootfs, ListsThenDirectoriesThenLayersMakeTheImage) {
  Tree layer;
  lay(layer, ImagePath("last"), Entry::file(Bytes::borrow("layer")));
  put({{"dir/info", "dir"},
       {"dir/last", "dir"},
       {"layer", initrd_of(layer)},
       {"pkg/vmlinux", "junk"}});
  script.directories = {"dir"};
  script.layers = {"layer"};
  ASSERT_THAT(failed_checks(update_rootfs(script)), IsEmpty());
  const Tree image = image_in("initrd.gz");
  EXPECT_EQ(text_in(image, "/underhill-init"), static_program());
  EXPECT_EQ(text_in(image, "/meta"), "{}");
  EXPECT_EQ(text_in(image, "/info"), "dir");
  EXPECT_EQ(text_in(image, "/last"), "layer");
  EXPECT_THAT(logged("kernel-unread"), HasSubstr("pkg/vmlinux is not an"));
}

TEST_F(AssembleUpdateRootfs, InitThatCannotStartWritesNothing) {
  put({{"app", "text"}});
  EXPECT_THAT(failed_checks(update_rootfs(script)), ElementsAre(StartsWith("init: ")));
  EXPECT_FALSE(is_present("initrd.gz"));
}

TEST_F(AssembleUpdateRootfs, ListThatNamesPerfBringsThePerfTools) {
  put({{"pkg/vmlinux", fetch::vmlinux_of("6.1.0", "cc01")},
       {"pkg/tools/perf/bin/perf", perf_program()},
       {"lists/perf", "file /usr/bin/perf absent 0755 0 0\n"}});
  script.rootfs_configs.emplace_back("lists/perf");
  script.symbols = "symbols";
  ASSERT_THAT(failed_checks(update_rootfs(script)), IsEmpty());
  EXPECT_EQ(text_in(image_in("initrd.gz"), "/usr/bin/trace"), perf_program());
  EXPECT_THAT(log.messages("perf-source"),
              Contains("lists/perf:1: absent does not exist, so pack supplies perf"));
  EXPECT_NE(symbols::Bundle::open("symbols").find("aa01"), nullptr);
}

TEST_F(AssembleUpdateRootfs, AnotherProgramNamedTraceBringsNoPerf) {
  put({{"lists/trace", "file /usr/bin/trace app 0755 0 0\n"}});
  script.rootfs_configs.emplace_back("lists/trace");
  script.symbols = "symbols";
  ASSERT_THAT(failed_checks(update_rootfs(script)), IsEmpty());
  EXPECT_THAT(image_in("initrd.gz").list("/usr/bin"), ElementsAre("trace"));
  EXPECT_THAT(logged("no-kernel"), StartsWith("pkg has no vmlinux"));
}

}  // namespace
}  // namespace pack::assemble
