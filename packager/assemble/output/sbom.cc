#include "assemble/output/sbom.h"

#include <fmt/chrono.h>

#include "base/hash.h"
#include "formats/packages/licence.h"

namespace pack::assemble {
namespace {

constexpr const char* kImageId = "SPDXRef-Image";
constexpr const char* kUnknown = "NOASSERTION";

Json package(const std::string& id, const std::string& name, const std::string& location,
             const std::string& hash) {
  Json json = Json::object({{"SPDXID", id},
                            {"name", name},
                            {"downloadLocation", location},
                            {"filesAnalyzed", false},
                            {"licenseConcluded", kUnknown},
                            {"licenseDeclared", kUnknown},
                            {"copyrightText", kUnknown}});
  if (!hash.empty()) {
    json.set("checksums",
             Json::array({Json::object({{"algorithm", "SHA256"}, {"checksumValue", hash}})}));
  }
  return json;
}

Json relationship(const char* from, const char* type, const std::string& to) {
  return Json::object(
      {{"spdxElementId", from}, {"relationshipType", type}, {"relatedSpdxElement", to}});
}

// As the specification of package URLs has it.
std::string escaped(std::string_view text) {
  std::string url;
  for (const char letter : text) {
    const auto byte = static_cast<uint8_t>(letter);
    const bool is_plain = std::isalnum(byte) != 0 || contains(".-_~", {&letter, 1});
    url += is_plain ? std::string(1, letter) : fmt::format("%{:02X}", byte);
  }
  return url;
}

// Each that a remote or the image's own database names.
class PackageList {
 public:
  explicit PackageList(const std::vector<fetch::Remote>& remotes) : remotes_(remotes) {}

  void add_contained(const Package& known) {
    const auto is_it = [&](const fetch::Remote& remote) {
      return remote.package == known.name && remote.version == known.version &&
             remote.architecture == known.architecture;
    };
    const auto found = std::ranges::find_if(remotes_, is_it);
    const fetch::Remote remote = found != remotes_.end() ? *found : fetch::Remote();
    listed_.insert(remote.sha256);
    add("CONTAINS", known.name, remote, known);
  }

  void add_source(const fetch::Remote& remote) {
    if (!listed_.insert(remote.sha256).second) return;
    add("GENERATED_FROM", remote.package.empty() ? remote.source : remote.package, remote,
        {"deb", "debian", remote.package, remote.version, remote.architecture});
  }

  void add(const char* relation, const std::string& name, const fetch::Remote& remote,
           const Package& known = {}) {
    const std::string id = fmt::format("SPDXRef-Source-{}", packages.size() + 1);
    relationships.push(relationship(kImageId, relation, id));
    Json json =
        package(id, name, remote.url.starts_with("http") ? remote.url : kUnknown, remote.sha256);
    if (!known.licences.empty())
      json.set("licenseDeclared", spdx_expression(known.licences, licences));
    if (!known.name.empty()) {
      const std::string url =
          fmt::format("pkg:{}/{}/{}@{}?arch={}", known.type, escaped(known.vendor), escaped(name),
                      escaped(known.version), escaped(known.architecture));
      json.set("versionInfo", known.version);
      json.set("externalRefs", Json::array({Json::object({{"referenceCategory", "PACKAGE-MANAGER"},
                                                          {"referenceType", "purl"},
                                                          {"referenceLocator", url}})}));
    }
    packages.push_back(std::move(json));
  }

  std::vector<Json> packages;
  Json relationships = Json::array({relationship("SPDXRef-DOCUMENT", "DESCRIBES", kImageId)});
  // Those that are not of SPDX's list, by their references.
  std::map<std::string, std::string> licences;

 private:
  const std::vector<fetch::Remote>& remotes_;
  std::set<std::string> listed_;
};

Json other_licences(const std::map<std::string, std::string>& licences) {
  Json list = Json::array();
  for (const auto& [id, name] : licences) {
    list.push(Json::object(
        {{"licenseId", id},
         {"name", name},
         {"extractedText", fmt::format("The licence that the package calls `{}`.", name)}}));
  }
  return list;
}

}  // namespace

std::string make_sbom(const verify::BuildRecord& record, const Resolved& resolved,
                      const fetch::Inputs& inputs, int64_t time) {
  PackageList list(inputs.remotes());
  for (const Package& known : resolved.packages) list.add_contained(known);
  for (const fetch::Remote& remote : inputs.remotes()) {
    // A package that was only searched would pass for a part of the image.
    if (remote.package.empty() || resolved.ingredients.contains(remote.sha256))
      list.add_source(remote);
  }
  for (const auto& [name, data] : inputs.files())
    list.add("GENERATED_FROM", name, {name, sha256(data)});

  Sha256 identity;
  Json packages = Json::array({package(kImageId, record.name, kUnknown, record.image_sha256)});
  identity.add(packages.dump_line());
  for (const Json& one : list.packages) {
    identity.add(one.dump_line());
    packages.push(one);
  }
  const Json creation = Json::object({{"created", fmt::format("{:%FT%TZ}", fmt::gmtime(time))},
                                      {"creators", Strings{"Tool: pack-" + pack_version()}}});
  // The specification suggests this prefix to those with no website; nothing is fetched from it.
  const std::string space = "https://spdx.org/spdxdocs/pack-" + identity.finish();
  return Json::object({{"spdxVersion", "SPDX-2.3"},
                       {"dataLicense", "CC0-1.0"},
                       {"SPDXID", "SPDXRef-DOCUMENT"},
                       {"name", record.name},
                       {"documentNamespace", space},
                       {"creationInfo", creation},
                       {"packages", packages},
                       {"hasExtractedLicensingInfos", other_licences(list.licences)},
                       {"relationships", list.relationships}})
      .dump();
}

}  // namespace pack::assemble
