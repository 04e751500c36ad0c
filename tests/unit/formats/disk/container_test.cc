#include <gmock/gmock.h>

#include "base/hash.h"
#include "base/json.h"
#include "fetch/stage.h"
#include "formats/disk/finished_image.h"

namespace pack::test {
namespace {

using fetch::StagedFiles;
using fetch::tarball_of;
using testing::ElementsAre;
using testing::HasSubstr;

class ContainerLayouts : public testing::Test {
 protected:
  Json blob(const std::string& data, const char* type = "") {
    const std::string hash = sha256(data);
    files_["blobs/sha256/" + hash] = data;
    return Json::object({{"mediaType", type}, {"digest", "sha256:" + hash}});
  }

  Json manifest(const std::vector<StagedFiles>& layers, const char* machine = "amd64",
                const char* system = "linux") {
    Strings tarballs;
    for (const StagedFiles& layer : layers) tarballs.push_back(tarball_of(layer));
    return manifest_of_tarballs(tarballs, machine, system);
  }

  Json manifest_of_tarballs(const Strings& layers, const char* machine = "amd64",
                            const char* system = "linux") {
    Json listed = Json::array();
    for (const std::string& layer : layers) listed.push(blob(layer));
    const Json config = blob(Json::object({{"os", system}, {"architecture", machine}}).dump(),
                             "application/vnd.oci.image.config.v1+json");
    return blob(Json::object({{"config", config}, {"layers", listed}}).dump());
  }

  void tag(Json descriptor, const char* name) {
    descriptor.set("annotations", Json::object({{"org.opencontainers.image.ref.name", name}}));
    tagged_.push(descriptor);
    files_["index.json"] = Json::object({{"manifests", tagged_}}).dump();
  }

  Initrd opened(const std::string& part = "", Arch arch = Arch::x86_64) const {
    return pick_image(images_in_file(Bytes(tarball_of(files_)), "a", part), arch)
        .read(keep_all, {});
  }
  Strings files(const std::string& part = "", Arch arch = Arch::x86_64) const {
    Strings names;
    for (const ArchivedFile& file : files_of(opened(part, arch).tree)) names.push_back(file.name);
    return names;
  }
  std::string refusal(const std::string& part = "", Arch arch = Arch::x86_64) const {
    return fetch::refusal_of([&] { opened(part, arch); });
  }

  StagedFiles files_{{"oci-layout", "{}"}};

 private:
  Json tagged_ = Json::array();
};

TEST_F(ContainerLayouts, AWhiteoutIsOnlyForTheLayersBelow) {
  tag(manifest(
          {{{"a/old", "1"}, {"b/old", "2"}, {"c/old", "3"}, {"gone", "4"}, {"kept", "5"}},
           {{".wh.gone", ""}, {".wh.b", ""}, {"a/!new", "6"}, {"a/.wh..wh..opq", ""}, {"c", "7"}}}),
      "v1");
  EXPECT_THAT(files(), ElementsAre("/a/!new", "/c", "/kept"));
  Strings hidden;
  for (const ArchivedFile& file : opened().hidden) hidden.push_back(file.name);
  EXPECT_THAT(hidden, ElementsAre("/a/old", "/b/old", "/c/old", "/gone"));
}

TEST_F(ContainerLayouts, ThePlatformAndTheTagPickOne) {
  const Json platforms =
      Json::array({manifest({{{"arm", "1"}}}, "arm64"), manifest({{{"x86", "1"}}}),
                   manifest({{{"proof", "1"}}}, "unknown", "unknown")});
  const Json index = blob(Json::object({{"manifests", platforms}}).dump());
  tag(index, "v1");
  tag(index, "latest");
  EXPECT_THAT(files(), ElementsAre("/x86"));
  EXPECT_THAT(files("latest", Arch::aarch64), ElementsAre("/arm"));
  EXPECT_THAT(refusal("", Arch::riscv64), HasSubstr("it has linux/arm64, linux/amd64"));
  tag(manifest({{{"new", "1"}}}), "app:v2");
  EXPECT_THAT(refusal(), HasSubstr("a:v1 for linux/amd64, a:app:v2 for linux/amd64"));
  EXPECT_THAT(files("v2"), ElementsAre("/new"));
  EXPECT_THAT(refusal("v3"), HasSubstr("a has no tag `v3`"));
}

TEST_F(ContainerLayouts, ABlobMustBeThereAndHaveItsHash) {
  const StagedFiles layer{{"file", "1"}};
  tag(manifest({layer}), "v1");
  const std::string name = "blobs/sha256/" + sha256(tarball_of(layer));
  files_[name] = tarball_of({{"file", "2"}});
  EXPECT_THAT(refusal(), HasSubstr(name + " has the wrong hash"));
  files_.erase(name);
  EXPECT_THAT(refusal(), HasSubstr("it has no " + name));
  tag(Json::object({{"digest", "sha256:../../etc/passwd"}}), "v2");
  EXPECT_THAT(refusal(), HasSubstr("is not a digest"));
}

TEST_F(ContainerLayouts, ALayerMayLackItsPaddingButNoData) {
  const std::string layer = tarball_of({{"file", "whole"}});
  tag(manifest_of_tarballs({layer.substr(0, layer.find("whole") + 5)}), "padding");
  tag(manifest_of_tarballs({layer.substr(0, layer.find("whole") + 4)}), "data");
  EXPECT_THAT(files("padding"), ElementsAre("/file"));
  EXPECT_THAT(refusal("data"), HasSubstr("is damaged"));
}

TEST_F(ContainerLayouts, DockersOlderArchiveHasAListOfItsOwn) {
  const std::string id(64, 'a');
  files_ = {
      {id + "/layer.tar", tarball_of({{"file", "1"}})},
      {id + ".json", R"({"os": "linux", "architecture": "amd64"})"},
      {"manifest.json",
       fmt::format(
           R"([{{"Config": "{0}.json", "RepoTags": ["app:1"], "Layers": ["{0}/layer.tar"]}}])",
           id)}};
  EXPECT_THAT(files("app:1"), ElementsAre("/file"));
}

}  // namespace
}  // namespace pack::test
