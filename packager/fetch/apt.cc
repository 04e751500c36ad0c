#include "fetch/apt.h"

#include <unistd.h>

#include <set>

#include "base/hash.h"
#include "base/log.h"
#include "base/secrets.h"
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

uint64_t bytes_in(const fs::path& directory) {
  uint64_t total = 0;
  for (const std::string& name : list_directory(directory)) {
    std::error_code error;
    const uint64_t size = fs::file_size(directory / name, error);
    if (!error) total += size;
  }
  return total;
}

// They say which of several versions apt takes.
std::string host_preferences() {
  const fs::path parts = "/etc/apt/preferences.d";
  std::vector<fs::path> files{"/etc/apt/preferences"};
  for (const std::string& name : is_dir(parts) ? list_directory(parts) : Strings())
    files.push_back(parts / name);
  std::string stamps;
  for (const fs::path& file : files) {
    std::error_code absent;
    stamps += fmt::format(" {}", fs::last_write_time(file, absent).time_since_epoch().count());
  }
  return stamps;
}

}  // namespace

Apt::Apt(const AptSettings& settings, Arch arch, const Cache& cache, bool offline)
    : cache_(cache), offline_(offline) {
  const std::string architecture(names_of(arch).debian);
  const AptSources sources(settings);
  const std::string suites = suites_of(settings);
  scope_ =
      fmt::format("{} in {}", architecture, suites.empty() ? "this host's apt sources" : suites);
  const auto is_directory = [](const AptArchive& one) {
    return !one.mirror.empty() && (!contains(one.mirror, ":") || one.mirror.starts_with("file:"));
  };
  is_local_ = !settings.empty() && std::ranges::all_of(settings, [&](const AptArchive& one) {
    return is_directory(one) || is_loopback_url(one.mirror);
  });
  // Reading a directory of this machine is no use of the network.
  if (!settings.empty() && std::ranges::all_of(settings, is_directory)) offline_ = false;
  // apt names its lists after their URLs, so a token in a path would be everywhere.
  const bool names_secret = without_secrets(sources.list) != sources.list ||
                            sources.list.find_first_of("?@") != std::string::npos;
  if (names_secret || !sources.logins.empty()) private_.emplace();
  state_ =
      names_secret
          ? private_->path()
          : cache.folder("apt/" + sha256(architecture + "\n" + sources.identity).substr(0, 16));
  options_ = {"APT::Architecture=" + architecture, "APT::Architectures::=" + architecture,
              "Dir::State::Lists=" + (state_ / "lists").native(), "Dir::Cache=" + state_.native()};
  // apt's sandbox user cannot enter root's cache.
  if (geteuid() == 0) options_.emplace_back("APT::Sandbox::User=root");
  write_configuration(sources);
}

void Apt::write_configuration(const AptSources& sources) {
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
  if (!sources.logins.empty()) {
    write_file(*private_ / "auth.conf", sources.logins, 0600);
    options_.push_back("Dir::Etc::netrc=" + (*private_ / "auth.conf").native());
  }
  if (!sources.list.empty()) {
    write(state_ / "sources/pack.sources", sources.list);
    use_only("SourceList", "SourceParts", state_ / "sources");
    use_only("Preferences", "PreferencesParts", "/dev/null");
  }
  for (const auto& [name, key] : sources.keyrings) write(state_ / "keys" / name, key);
  if (!sources.keyrings.empty()) use_only("Trusted", "TrustedParts", state_ / "keys");
}

Command Apt::command(const std::string& program, const Strings& arguments) const {
  Command command = apt_command({program, "-q", "-c", state_ / "apt.conf"});
  for (const std::string& option : options_)
    command.argv.insert(command.argv.end(), {"-o", option});
  command.argv.insert(command.argv.end(), arguments.begin(), arguments.end());
  return command;
}

bool Apt::refresh() {
  if (offline_ || std::exchange(refreshed_, true)) return false;
  offered_.clear();
  const Fd lock = lock_exclusively(state_, "using apt");
  note("updating", "updating the package lists for {}", scope_);
  const Outcome outcome = run_program(command("apt-get", {"update"}));
  if (outcome.status == 0) {
    // It tells the answers from these lists from those of earlier ones.
    write_file(state_ / "updated",
               std::to_string(std::chrono::system_clock::now().time_since_epoch().count()));
  } else {
    update_errors_ = quote_tail(outcome.errors, 6);
    write_file(state_ / "failed", "");
    warn("apt-failed", "apt-get update failed, so the lists may be old or missing{}",
         update_errors_);
  }
  return true;
}

bool Apt::is_fresh(const char* stamp) const {
  std::error_code error;
  const auto written = fs::last_write_time(state_ / stamp, error);
  return !error && !is_local_ && fs::file_time_type::clock::now() - written <= kListsStayFresh;
}

std::vector<ControlFields> Apt::offers(const Strings& names) {
  if (!is_fresh("updated") && !is_fresh("failed")) refresh();
  const Fd lock = lock_exclusively(state_, "using apt");
  // apt tries a name that it does not know as a pattern, which takes long.
  const std::string listed = run_program(command("apt-cache", {"pkgnames"})).output;
  const std::set<std::string_view> wanted(names.begin(), names.end());
  Strings arguments{"show"};
  for (const std::string_view name : split(listed, '\n')) {
    if (wanted.contains(name)) arguments.emplace_back(name);
  }
  if (arguments.size() == 1) return {};
  std::vector<ControlFields> stanzas =
      parse_stanzas(run_program(command("apt-cache", arguments)).output);
  for (ControlFields& fields : stanzas)
    offered_[fields["Package"] + "=" + fields["Version"]] = fields;
  return stanzas;
}

std::optional<ControlFields> Apt::show(const std::string& request) {
  if (offered_.contains(request)) return offered_[request];
  if (!is_fresh("updated")) refresh();
  const Fd lock = lock_exclusively(state_, "using apt");
  const auto ask = [&] {
    return Bytes(run_program(command("apt-cache", {"show", "--no-all-versions", request})).output);
  };
  // Starting apt for each of a hundred packages would take most of a build.
  const auto key = [&] {
    return fmt::format("{} in {} as of {} with {}", request, state_.filename().native(),
                       read_file(state_ / "updated").view(), host_preferences());
  };
  const bool can_remember = !private_ && is_fresh("updated");
  ControlFields fields =
      parse_control((can_remember ? cache_.find_or_make(key(), ask) : ask()).view());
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
  // Its address is only for the records, and there may be hundreds of these.
  if (offered_.contains(request)) return remote;
  const auto locate = [&] {
    Command ask = command("apt-get", {"download", "--print-uris", name + "=" + remote.version});
    ask.directory = state_;
    const Strings located = words(run_program(ask).output);
    return Bytes(located.empty() ? "" : without_credentials(replace_all(located[0], "'", "")));
  };
  // apt takes half a second to say. With a secret in the sources, the address may have it too.
  const std::string key = fmt::format("address of {} in {}", fields["Filename"] + remote.sha256,
                                      state_.filename().native());
  remote.url = (private_ ? locate() : cache_.find_or_make(key, locate)).view();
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
