#include "fetch/apt_sources.h"

#include "base/error.h"
#include "base/log.h"
#include "base/process.h"
#include "base/secrets.h"
#include "fetch/host_root.h"
#include "formats/packages/package.h"

namespace pack::fetch {
namespace {

// "URI SUITE" for each of the host's sources.
std::string host_sources() {
  return run_or_fail(apt_command(
      {"apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI) $(RELEASE)"}));
}

std::string host_mirror() {
  const std::string sources = host_sources();
  const std::string codename = host_codename();
  for (const std::string_view line : split(sources, '\n')) {
    const Strings parts = words(line);
    // A vendor's repository may be named after the release too.
    if (parts.size() == 2 && parts[1] == codename &&
        contains(sources, parts[0] + " " + codename + "-updates")) {
      return parts[0];
    }
  }
  if (trim(sources).empty()) {
    fail("apt-failed", "this host has no apt sources\n  set `apt.mirror` in the manifest");
  }
  return words(sources)[0];
}

// A release gets its security updates from another suite, which for Debian is in another archive.
std::optional<std::string> security_mirror(const std::string& mirror) {
  const auto without_slash = [](const std::string& url) {
    return url.substr(0, url.find_last_not_of('/') + 1);
  };
  const std::string top = without_slash(mirror);
  const std::string sources = host_sources();
  for (const std::string_view line : split(sources, '\n')) {
    const Strings parts = words(line);
    if (parts.size() == 2 && parts[1].ends_with("-security") && without_slash(host_mirror()) == top)
      return parts[0];
  }
  if (top.ends_with(".ubuntu.com/ubuntu") || top.ends_with(".ubuntu.com/ubuntu-ports"))
    return mirror;
  if (!top.ends_with(".debian.org/debian")) return std::nullopt;
  return top.substr(0, top.find("://")) + "://deb.debian.org/debian-security";
}

bool has_updates(const std::string& suite) {
  return suite.find_first_of("-/") == std::string::npos &&
         !has({"sid", "unstable", "experimental", "devel"}, suite);
}

std::string unescaped(std::string text) {
  for (size_t at = 0; (at = text.find('%', at)) != std::string::npos; ++at) {
    if (const auto byte = parse_number(text.substr(at + 1, 2), 16))
      text.replace(at, 3, 1, static_cast<char>(*byte));
  }
  return text;
}

void add_stanza(AptSources& sources, std::string mirror, const std::string& suites,
                const Strings& components) {
  if (contains(mirror + suites + join(components, ""), "\n")) {
    fail("bad-value", "the `apt` settings cannot hold a line break");
  }
  mirror = replace_all(mirror, " ", "%20");
  remember_secrets_of_url(mirror);
  const std::string login = login_of(mirror);
  // auth.conf has no way to write a blank, so such a login stays in the URL.
  if (words(unescaped(login)).size() == 1) {
    mirror.erase(mirror.find("://") + 3, login.size() + 1);
    const size_t colon = login.find(':');
    sources.logins += fmt::format(
        "machine {} login {}{}\n", mirror, unescaped(login.substr(0, colon)),
        colon < login.size() - 1 ? " password " + unescaped(login.substr(colon + 1)) : "");
  }
  // A suite that ends with a slash is a flat repository, which has no components.
  const std::string listed = components.empty() ? "main" : join(components, " ");
  sources.list +=
      fmt::format("{}Types: deb\nURIs: {}\nSuites: {}\n{}", sources.list.empty() ? "" : "\n",
                  mirror, suites, suites.ends_with('/') ? "" : "Components: " + listed + "\n");
}

// A mirror in a directory shows what it has, and Debian's security archive would lie beside it.
void add_local_updates(AptSources& sources, const AptArchive& archive, const std::string& mirror,
                       const std::string& suite) {
  const std::string top = mirror.substr(0, mirror.find_last_not_of('/') + 1);
  for (const auto& [place, ending] :
       {std::pair(top, "-updates"), {top, "-security"}, {top + "-security", "-security"}}) {
    if (is_dir(fs::path(place.substr(place.find(':') + 1)) / "dists" / (suite + ending)))
      add_stanza(sources, place, suite + ending, archive.components);
  }
}

void add_archive(AptSources& sources, const AptArchive& archive) {
  std::string mirror = archive.mirror.empty() ? host_mirror() : archive.mirror;
  if (!contains(mirror, ":")) mirror = "file:" + fs::absolute(mirror).native();
  const std::string suite = archive.suite.empty() ? host_codename() : archive.suite;
  const auto security = has_updates(suite) ? security_mirror(mirror) : std::nullopt;
  add_stanza(sources, mirror, security ? fmt::format("{0} {0}-updates", suite) : suite,
             archive.components);
  if (security) add_stanza(sources, *security, suite + "-security", archive.components);
  if (!security && mirror.starts_with("file:")) add_local_updates(sources, archive, mirror, suite);
}

}  // namespace

Command apt_command(Strings argv) {
  if (!find_program(argv.at(0))) {
    fail("missing-program",
         "`{}` is not on the PATH\n  `apt:` sources need it; on a host without apt, name a file or "
         "a URL in their place",
         argv[0]);
  }
  return {.argv = std::move(argv)};
}

std::string host_codename() {
  Inputs unrecorded(".");
  return os_release(HostRoot("/", unrecorded), "VERSION_CODENAME");
}

std::string suites_of(const AptSettings& settings) {
  Strings suites;
  for (const AptArchive& archive : settings) {
    if (!archive.suite.empty()) add_once(suites, archive.suite);
  }
  return join(suites, "+");
}

AptSources::AptSources(const AptSettings& settings) {
  for (const AptArchive& archive : settings) {
    const bool is_hosts =
        archive.suite.empty() && archive.mirror.empty() && archive.components.empty();
    if (!is_hosts || settings.size() > 1) add_archive(*this, archive);
    if (archive.keyring.empty()) continue;
    const std::string key(read_file(archive.keyring).view());
    keyrings[fmt::format("pack{}.{}", keyrings.size(), key.starts_with("-----") ? "asc" : "gpg")] =
        key;
  }
  const auto is_remote_release = [](const AptArchive& one) {
    return contains(one.mirror, "://") && one.keyring.empty() && has_updates(one.suite);
  };
  if (!contains(list, "-security\n") && std::ranges::any_of(settings, is_remote_release)) {
    warn("no-security-updates",
         "pack does not know where this mirror has its security updates, so the image gets none\n"
         "  make `apt` a list, and add that archive with `suite: SUITE-security`");
  }
  const fs::path trusted = "/etc/apt/trusted.gpg.d";
  if (!keyrings.empty() && keyrings.size() < settings.size() && is_dir(trusted)) {
    for (const std::string& name : list_directory(trusted))
      keyrings[name] = read_file(trusted / name).view();
  }
  identity = list.empty() ? host_sources() : list;
  for (const auto& [name, key] : keyrings) identity += "\n" + key;
}

}  // namespace pack::fetch
