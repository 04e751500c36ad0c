#include "fetch/lock_file.h"

#include "base/error.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/output.h"
#include "base/secrets.h"

namespace pack::fetch {
namespace {

std::string describe(const Remote& remote) {
  return fmt::format("{}{}SHA-256 {}", remote.version, remote.version.empty() ? "" : ", ",
                     remote.sha256);
}

}  // namespace

Remote remote_of_url(const std::string& url, const std::string& hash) {
  const std::string shown = without_credentials(url);
  // Two URLs may differ only in what is left out.
  const bool is_ambiguous = contains(url, "?") || contains(shown, "***");
  return {shown, hash, shown, is_ambiguous ? "content " + hash.substr(0, 16) : ""};
}

Json to_json(const Remote& remote) {
  Json json = Json::object({{"source", remote.source}});
  for (const auto& [key, value] : {std::pair("scope", &remote.scope),
                                   {"package", &remote.package},
                                   {"version", &remote.version},
                                   {"architecture", &remote.architecture},
                                   {"url", &remote.url},
                                   {"sha256", &remote.sha256}}) {
    if (!value->empty()) json.set(key, *value);
  }
  return json;
}

Remote remote_from_json(const Json& json) {
  return {json["source"].text(),      json["sha256"].text(),  json["url"].text(),
          json["scope"].text(),       json["package"].text(), json["version"].text(),
          json["architecture"].text()};
}

LockFile::LockFile(fs::path path, bool locked) : path_(std::move(path)), locked_(locked) {
  if (locked_ && path_.empty())
    fail("usage", "--locked needs a lock file\n  name one with --lock-file");
  if (!is_present(path_)) return;
  const Bytes text = read_file(path_);
  // A power cut can leave that.
  if (!locked_ && text.view().find_first_not_of('\0') == std::string_view::npos) return;
  for (const Json& item : Json::parse_versioned(text.view(), path_, kVersion)["sources"].items()) {
    Remote pin = remote_from_json(item);
    // Version 1 files may hold a URL's secrets, which go when the file is next written.
    if (without_credentials(pin.source) != pin.source) {
      pin = remote_of_url(pin.source, pin.sha256);
      if (!locked_) changed_.push_back(pin);
    }
    if (pin.sha256.size() != 64 || !is_hex(pin.sha256) || pin.package.starts_with('-')) {
      fail("damaged-lock-file",
           "{}: the entry for {} is damaged\n  restore the file, or delete it and build again",
           path_.native(), pin.source);
    }
    pins_[{pin.source, pin.scope}] = pin;
  }
}

std::optional<Remote> LockFile::required(const std::string& source,
                                         const std::string& scope) const {
  if (!locked_) return std::nullopt;
  const auto pin = pins_.find({source, scope});
  if (pin == pins_.end()) {
    fail("not-as-locked", "--locked: {} {} {}\n  build once without --locked to record it",
         path_.native(), is_present(path_) ? "does not pin" : "does not exist, so nothing pins",
         source);
  }
  return pin->second;
}

void LockFile::record(const Remote& remote) {
  const std::optional<Remote> locked = required(remote.source, remote.scope);
  Remote& pin = pins_[{remote.source, remote.scope}];
  if (pin.sha256 == remote.sha256 && pin.version == remote.version) return;
  if (locked) {
    fail("not-as-locked",
         "--locked: {} has drifted from {}\n  locked: {}\n  found:  {}\n"
         "  build without --locked to accept it",
         remote.source, path_.native(), describe(pin), describe(remote));
  }
  if (!pin.sha256.empty()) {
    note("lock-updated", "{} is now {}; it was {}", remote.source, describe(remote), describe(pin));
  }
  pin = remote;
  changed_.push_back(remote);
}

void LockFile::save(const fs::path& held_folder) const {
  if (changed_.empty() || path_.empty()) return;
  const fs::path folder = fs::absolute(path_).parent_path();
  make_directories(folder);
  std::error_code absent;
  const Fd lock = fs::equivalent(folder, held_folder, absent)
                      ? Fd()
                      : lock_exclusively(folder, "writing in " + folder.native());
  LockFile latest(is_file(path_) ? path_ : fs::path());
  for (const Remote& pin : changed_) latest.pins_[{pin.source, pin.scope}] = pin;
  Json sources = Json::array();
  for (const auto& [key, pin] : latest.pins_) sources.push(to_json(pin));
  Output(path_, {}).write(Json::object({{"version", kVersion}, {"sources", sources}}).dump());
}

}  // namespace pack::fetch
