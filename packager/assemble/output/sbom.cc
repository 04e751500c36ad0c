#include "assemble/output/sbom.h"

#include <fmt/chrono.h>

#include "base/hash.h"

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

std::string package_url(const fetch::Remote& remote) {
  const auto escaped = [](const std::string& text) {
    return replace_all(replace_all(text, "+", "%2B"), ":", "%3A");
  };
  return fmt::format("pkg:deb/debian/{}@{}?arch={}", escaped(remote.package),
                     escaped(remote.version), remote.architecture);
}

}  // namespace

std::string make_sbom(const verify::BuildRecord& record, const fetch::Inputs& inputs,
                      int64_t time) {
  std::vector<Json> sources;
  Sha256 identity;
  Json relationships = Json::array({relationship("SPDXRef-DOCUMENT", "DESCRIBES", kImageId)});
  const auto next_id = [&] {
    std::string id = fmt::format("SPDXRef-Source-{}", sources.size() + 1);
    relationships.push(relationship(kImageId, "GENERATED_FROM", id));
    return id;
  };
  for (const fetch::Remote& remote : inputs.remotes()) {
    Json json = package(next_id(), remote.package.empty() ? remote.source : remote.package,
                        remote.url.starts_with("http") ? remote.url : kUnknown, remote.sha256);
    if (!remote.package.empty()) {
      json.set("versionInfo", remote.version);
      json.set("externalRefs",
               Json::array({Json::object({{"referenceCategory", "PACKAGE-MANAGER"},
                                          {"referenceType", "purl"},
                                          {"referenceLocator", package_url(remote)}})}));
    }
    identity.add(json.dump_line());
    sources.push_back(std::move(json));
  }
  for (const auto& [name, data] : inputs.files()) {
    identity.add(name + '\0' + sha256(data));
    sources.push_back(package(next_id(), name, kUnknown, sha256(data)));
  }

  Json packages = Json::array({package(kImageId, record.name, kUnknown, record.image_sha256)});
  identity.add(packages.dump_line());
  for (const Json& source : sources) packages.push(source);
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
                       {"relationships", relationships}})
      .dump();
}

}  // namespace pack::assemble
