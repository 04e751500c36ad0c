#include "fetch/debug_packages.h"

#include "base/log.h"
#include "formats/packages/package.h"

namespace pack::fetch {
namespace {

// These come from the image, and go to apt.
bool is_plain_name(const std::string& name) {
  return name.size() > 1 && std::isalnum(static_cast<uint8_t>(name[0])) != 0 &&
         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789+-.") == std::string::npos;
}

// With the versions that they would have. Most are NAME-dbgsym, but a few are made by hand.
std::map<std::string, std::string> likely_debug_packages(const FileSystem& root) {
  std::map<std::string, std::string> versions;
  for (const Package& package : installed_packages(root)) {
    for (const std::string& name :
         {package.name + "-dbgsym", package.name + "-dbg", package.source + "-dbg"}) {
      if (package.type == "deb" && is_plain_name(name)) versions[name] = package.version;
    }
  }
  return versions;
}

class Search {
 public:
  Search(const FileSystem& root, std::set<std::string> wanted_ids)
      : versions_(likely_debug_packages(root)), wanted_(std::move(wanted_ids)) {}

  bool is_done() const { return wanted_.empty() || versions_.empty(); }

  void look_in(Sources& archive) {
    Strings names;
    for (const auto& [name, version] : versions_) {
      if (archive.is_pinned(source_of(name, version)))
        roots.push_back(archive.root(source_of(name, version)));
      names.push_back(name);
    }
    if (archive.context().lock.is_locked()) return;
    for (ControlFields& offer : archive.offers(names)) {
      const auto installed = versions_.find(offer["Package"]);
      if (installed == versions_.end() || installed->second != offer["Version"]) continue;
      size_t found = 0;
      for (const std::string& id : words(offer["Build-Ids"])) found += wanted_.erase(id);
      // A -dbg package that lists no ids may be a kernel's, of a gigabyte.
      if (found == 0 && !(offer["Build-Ids"].empty() && installed->first.ends_with("-dbgsym")))
        continue;
      roots.push_back(archive.root(source_of(installed->first, installed->second)));
      versions_.erase(installed);
    }
  }

  std::vector<Root> roots;

 private:
  static Source source_of(const std::string& name, const std::string& version) {
    return Source::parse_argument(fmt::format("apt:{}={}", name, version), "");
  }

  std::map<std::string, std::string> versions_;
  std::set<std::string> wanted_;
};

}  // namespace

std::vector<AptSettings> debug_archives(const std::string& codename,
                                        const DebugPackageSearch& search) {
  // The host's own sources may be those of the image, or name its vendor's debug archive.
  std::vector<AptSettings> archives(1);
  if (!is_plain_name(codename)) return archives;
  if (codename != host_codename()) archives.push_back({{.suite = codename}});
  if (search.mirror == "none") return archives;
  if (!search.mirror.empty()) {
    archives.push_back({{codename + "-debug", search.mirror, search.keyring}});
    return archives;
  }
  const std::string debian = "http://deb.debian.org/debian";
  archives.push_back({{codename + "-debug", debian + "-debug", search.keyring},
                      {codename + "-proposed-updates-debug", debian + "-debug", search.keyring},
                      {codename + "-security-debug", debian + "-security-debug", search.keyring}});
  return archives;
}

std::vector<Root> find_debug_packages(const FileSystem& root, std::set<std::string> wanted_ids,
                                      const DebugPackageSearch& search, Sources& sources) {
  if (!search.is_on) return {};
  Search found(root, std::move(wanted_ids));
  const bool is_debian = os_release(root, "ID") == "debian" || !search.mirror.empty();
  for (const AptSettings& settings :
       debug_archives(is_debian ? os_release(root, "VERSION_CODENAME") : "", search)) {
    if (found.is_done()) break;
    Sources archive(sources.context(), sources.arch(), settings);
    try {
      found.look_in(archive);
    } catch (const Error& error) {
      if (sources.context().lock.is_locked()) throw;
      warn("no-debug-packages", "some debug packages were not fetched: {}\n  {}",
           error.diagnostic().cause, "--no-debug-packages does without them");
    }
  }
  return std::move(found.roots);
}

}  // namespace pack::fetch
