// Which packages the image's files came from, for the SBOM.

#include "assemble/passes/passes.h"
#include "base/hash.h"
#include "base/json.h"
#include "fetch/host_root.h"

namespace pack::assemble {
namespace {

std::string to_text(const std::vector<Package>& packages) {
  Json list = Json::array();
  for (const Package& one : packages) {
    list.push(Json::array(
        {one.vendor, one.name, one.version, one.architecture, one.source, one.licences}));
  }
  return list.dump_line();
}

std::vector<Package> from_text(const Bytes& text) {
  std::vector<Package> packages;
  for (const Json& item : Json::parse(text.view(), "the cache").items()) {
    const std::vector<Json> fields = item.items();
    packages.push_back({"deb", fields.at(0).text(), fields.at(1).text(), fields.at(2).text(),
                        fields.at(3).text(), fields.at(4).text(), fields.at(5).texts()});
  }
  return packages;
}

// The host's database is no input of the image, and reading it all takes longer than a rebuild.
std::vector<Package> packages_of_host(const fs::path& top, const FileContents& files,
                                      const Cache& cache) {
  std::error_code absent;
  const auto changed = fs::last_write_time(top / "var/lib/dpkg/status", absent);
  if (absent) return {};
  std::string key =
      fmt::format("packages of {} at {}", top.native(), changed.time_since_epoch().count());
  for (const auto& [path, data] : files) key += "\n" + path.str() + " " + sha256(data);
  return from_text(cache.find_or_make(key, [&] {
    fetch::Inputs unrecorded(".");
    return Bytes(to_text(packages_that_brought(fetch::HostRoot(top, unrecorded), files)));
  }));
}

// dpkg puts nothing into a home directory or a build tree.
bool may_be_of_a_package(const ImagePath& path) {
  return has({"usr", "lib", "lib64", "bin", "sbin", "opt", "etc", "boot"},
             split(path.str(), '/').at(1));
}

}  // namespace

void find_packages(Draft& draft) {
  std::set<Package> found;
  const auto take = [&](const std::vector<Package>& packages) {
    found.insert(packages.begin(), packages.end());
  };
  take(installed_packages(draft.tree));

  std::map<Root, FileContents> by_root;
  std::map<fs::path, FileContents> by_directory;
  std::set<std::string> origins;
  for (const auto& [path, entry] : draft.tree) {
    const Provenance* known = draft.provenance_of(entry);
    if (known == nullptr && entry.is_file()) origins.insert(entry.origin.str());
    if (known == nullptr || !known->found.root || known->found.root.get() == &draft.tree) continue;
    const FoundFile& file = known->found;
    if (const auto* host = dynamic_cast<const fetch::HostRoot*>(file.root.get())) {
      if (may_be_of_a_package(file.path)) by_directory[host->top()][file.path] = file.entry.data;
    } else {
      by_root[file.root][file.path] = file.entry.data;
    }
  }
  for (const auto& [root, files] : by_root) {
    if (const std::optional<Package> package = draft.sources.package_of(root)) {
      found.insert(*package);
    } else {
      take(packages_that_brought(*root, files));
    }
  }
  for (const auto& [top, files] : by_directory) {
    take(packages_of_host(top, files, draft.sources.context().cache));
  }
  for (const auto& [origin, package] : draft.laid_packages) {
    if (origins.contains(origin.str())) found.insert(package);
  }
  // One that is both installed and laid in counts once, with the licences that either knows.
  for (const Package& package : found) {
    Package* last = draft.packages.empty() ? nullptr : &draft.packages.back();
    if (last != nullptr && std::tie(last->name, last->version, last->architecture) ==
                               std::tie(package.name, package.version, package.architecture)) {
      last->licences = std::max(last->licences, package.licences);
    } else {
      draft.packages.push_back(package);
    }
  }
}

}  // namespace pack::assemble
