#include "fetch/apt.h"

#include <unistd.h>

#include "base/hash.h"
#include "base/log.h"
#include "fetch/download.h"

namespace pack::fetch {
namespace {

constexpr auto kListsStayFresh = std::chrono::hours(6);

// Read after the host's own configuration, whose proxies we want but whose hooks we do not.
constexpr std::string_view kConfiguration = R"(#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
#clear APT::Architectures;
#clear APT::Default-Release;
APT::Update::Error-Mode "any";
APT::Get::AllowUnauthenticated "false";
APT::Cmd::Pattern-Only "true";
Acquire::AllowInsecureRepositories "false";
Acquire::Languages "none";
Acquire::Retries "3";
Acquire::IndexTargets::deb::DEP-11::DefaultEnabled "false";
Acquire::IndexTargets::deb::CNF::DefaultEnabled "false";
Acquire::IndexTargets::deb::Contents-deb::DefaultEnabled "false";
Acquire::IndexTargets::deb-src::Sources::DefaultEnabled "false";
Dir::State::status "/dev/null";
Dir::Cache::pkgcache "pkgcache.bin";
Dir::Cache::srcpkgcache "";
)";

// "URI SUITE" for each of the host's sources.
std::string host_sources() {
  return run_or_fail({.argv = {"apt-get", "indextargets", "--no-release-info", "--format",
                               "$(REPO_URI) $(RELEASE)"},
                      .package = "apt"});
}

std::string host_codename() {
  const Bytes release = read_file("/etc/os-release");
  for (const std::string_view line : split(release.view(), '\n')) {
    if (line.starts_with("VERSION_CODENAME=")) {
      return replace_all(line.substr(line.find('=') + 1), "\"", "");
    }
  }
  return "";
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

std::string sources_for(const AptSettings& settings) {
  std::string mirror = settings.mirror.empty() ? host_mirror() : settings.mirror;
  if (!contains(mirror, ":")) mirror = "file:" + fs::absolute(mirror).native();
  const std::string suite = settings.suite.empty() ? host_codename() : settings.suite;
  const std::string components =
      settings.components.empty() ? "main" : join(settings.components, " ");
  if (contains(mirror + suite + components, "\n")) {
    fail("bad-value", "the `apt` settings cannot hold a line break");
  }
  // A suite that ends with a slash is a flat repository, which has no components.
  return fmt::format("Types: deb\nURIs: {}\nSuites: {}\n{}", replace_all(mirror, " ", "%20"), suite,
                     suite.ends_with('/') ? "" : "Components: " + components + "\n");
}

uint64_t bytes_in(const fs::path& directory) {
  uint64_t total = 0;
  for (const std::string& name : list_directory(directory)) {
    std::error_code error;
    const uint64_t size = fs::file_size(directory / name, error);
    if (!error) total += size;
  }
  return total;
}

}  // namespace

Apt::Apt(const AptSettings& settings, Arch arch, const Cache& cache, bool offline)
    : offline_(offline) {
  const std::string architecture(names_of(arch).debian);
  const bool own_sources =
      !settings.suite.empty() || !settings.mirror.empty() || !settings.components.empty();
  const std::string sources = own_sources ? sources_for(settings) : "";
  const std::string keyring =
      settings.keyring.empty() ? "" : std::string(read_file(settings.keyring).view());
  scope_ = fmt::format("{} in {}", architecture,
                       settings.suite.empty() ? "this host's apt sources" : settings.suite);
  is_local_ = contains(sources, "URIs: file:") || is_loopback_url(settings.mirror);
  // Reading a directory of this machine is no use of the network.
  if (contains(sources, "URIs: file:")) offline_ = false;
  const std::string identity =
      join({architecture, own_sources ? sources : host_sources(), keyring}, "\n");
  state_ = cache.folder("apt/" + sha256(identity).substr(0, 16));
  options_ = {"APT::Architecture=" + architecture, "APT::Architectures::=" + architecture,
              "Dir::State::Lists=" + (state_ / "lists").native(), "Dir::Cache=" + state_.native()};
  // apt's sandbox user cannot enter root's cache.
  if (geteuid() == 0) options_.emplace_back("APT::Sandbox::User=root");
  write_configuration(sources, keyring);
}

void Apt::write_configuration(const std::string& sources, const std::string& keyring) {
  const Fd lock = lock_exclusively(state_, "using apt");
  make_directories(state_ / "lists/partial");
  make_directories(state_ / "archives/partial");
  const auto write = [](const fs::path& path, std::string_view text) {
    // A new time stamp would make apt parse its lists again.
    if (!is_file(path) || read_file(path).view() != text) replace_file(path, text);
  };
  write(state_ / "apt.conf", kConfiguration);
  const auto use_only = [&](const std::string& file_option, const std::string& parts_option,
                            const fs::path& parts) {
    options_.push_back("Dir::Etc::" + file_option + "=/dev/null");
    options_.push_back("Dir::Etc::" + parts_option + "=" + parts.native());
  };
  if (!sources.empty()) {
    write(state_ / "sources/pack.sources", sources);
    use_only("SourceList", "SourceParts", state_ / "sources");
    use_only("Preferences", "PreferencesParts", "/dev/null");
  }
  if (!keyring.empty()) {
    write(state_ / "keys" / (keyring.starts_with("-----") ? "pack.asc" : "pack.gpg"), keyring);
    use_only("Trusted", "TrustedParts", state_ / "keys");
  }
}

Command Apt::command(const std::string& program, const Strings& arguments) const {
  Command command{.argv = {program, "-q", "-c", state_ / "apt.conf"}, .package = "apt"};
  for (const std::string& option : options_)
    command.argv.insert(command.argv.end(), {"-o", option});
  command.argv.insert(command.argv.end(), arguments.begin(), arguments.end());
  return command;
}

bool Apt::refresh() {
  if (offline_ || std::exchange(refreshed_, true)) return false;
  const Fd lock = lock_exclusively(state_, "using apt");
  note("updating", "updating the package lists for {}", scope_);
  const Outcome outcome = run_program(command("apt-get", {"update"}));
  if (outcome.status == 0) {
    write_file(state_ / "updated", "");
  } else {
    update_errors_ = quote_tail(outcome.errors, 6);
    warn("apt-failed", "apt-get update failed, so the lists may be old or missing{}",
         update_errors_);
  }
  return true;
}

std::optional<ControlFields> Apt::show(const std::string& request) {
  std::error_code error;
  const auto updated = fs::last_write_time(state_ / "updated", error);
  if (error || is_local_ || fs::file_time_type::clock::now() - updated > kListsStayFresh) refresh();
  const Fd lock = lock_exclusively(state_, "using apt");
  ControlFields fields = parse_control(
      run_program(command("apt-cache", {"show", "--no-all-versions", request})).output);
  // apt takes a name that it does not know for a regular expression.
  if (fields["Package"] != request.substr(0, request.find('='))) return std::nullopt;
  return fields;
}

Remote Apt::resolve(const std::string& request) {
  std::optional<ControlFields> found = show(request);
  if (!found && refresh()) found = show(request);
  const std::string name = request.substr(0, request.find('='));
  if (!found) {
    if (!update_errors_.empty()) {
      fail("apt-failed", "apt cannot get the package lists for {}{}", scope_, update_errors_);
    }
    if (auto newest = name != request ? show(name) : std::nullopt) {
      fail("no-package", "apt has no {} for {}\n  it has version {}", request, scope_,
           (*newest)["Version"]);
    }
    const Strings names =
        words(run_program(command("apt-cache", {"pkgnames", name.substr(0, 2)})).output);
    fail("no-package", "apt has no package {} for {}{}\n  {}", name, scope_,
         did_you_mean(name, names),
         offline_ ? "build once without --offline"
                  : "check the name, or choose another `apt.suite`");
  }
  ControlFields& fields = *found;
  if (fields["SHA256"].empty()) {
    fail("apt-failed",
         "the repository gives no SHA-256 for {}\n  make its index with apt-ftparchive", name);
  }
  Remote remote{.source = "",
                .sha256 = fields["SHA256"],
                .package = name,
                .version = fields["Version"],
                .architecture = fields["Architecture"]};
  Command locate = command("apt-get", {"download", "--print-uris", name + "=" + remote.version});
  locate.directory = state_;
  const Strings located = words(run_program(locate).output);
  if (!located.empty()) remote.url = without_credentials(replace_all(located[0], "'", ""));
  return remote;
}

std::optional<Bytes> Apt::download(const Remote& package) {
  const std::string request = package.package + "=" + package.version;
  if (offline_)
    fail("not-in-cache", "{} is not in the cache\n  build once without --offline", request);
  do {
    std::optional<ControlFields> fields = show(request);
    if (!fields) continue;
    const std::string total = human_size(parse_number((*fields)["Size"]).value_or(0));
    note("downloading", "downloading {} {} ({})", package.package, package.version, total);
    const TempDir scratch;
    Command get = command("apt-get", {"download", request});
    get.directory = scratch.path();
    get.watch = [&](std::string_view /*output*/, double seconds) {
      if (seconds > 0.5) {
        progress("{}: {} of {}", package.package, human_size(bytes_in(scratch.path())), total);
      }
      return true;
    };
    const Outcome outcome = run_program(get);
    const Strings files = list_directory(scratch.path());
    if (outcome.status == 0 && files.size() == 1) return read_file(scratch / files[0]);
    if (refreshed_)
      fail("apt-failed", "apt cannot download {}{}", request, quote_tail(outcome.errors, 4));
  } while (refresh());
  return std::nullopt;
}

}  // namespace pack::fetch
