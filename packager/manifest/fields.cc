// The small values that manifests and rootfs lists share.

#include "base/files.h"
#include "base/shipped.h"
#include "manifest/manifest.h"

namespace pack {

constexpr std::string_view kGitInfoPrefix = "git-info:";

Source Source::parse(std::string_view text, const Origin& origin, const Variables& variables) {
  Source source;
  source.origin = origin;
  source.typed = variables.expand(text, origin);
  if (source.typed.empty()) {
    fail_at(origin, "bad-source", "the source is empty\n  give a path, `apt:PACKAGE` or a URL");
  }
  if (source.typed.starts_with("apt:")) {
    source.kind = Kind::apt;
    source.location = source.typed.substr(4);
    constexpr std::string_view kAllowed =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+-.=:~";
    if (source.location.empty() || source.location.starts_with('-') ||
        source.location.find_first_not_of(kAllowed) != std::string::npos) {
      fail_at(origin, "bad-source",
              "`{}` names no package\n  write `apt:NAME` or `apt:NAME=VERSION`", source.typed);
    }
  } else if (source.typed.starts_with(kGitInfoPrefix)) {
    source.kind = Kind::git_info;
    const std::string checkout = source.typed.substr(kGitInfoPrefix.size());
    source.location = is_dir(path_from(origin, checkout)) && !text.starts_with("${")
                          ? path_from(origin, checkout)
                          : checkout;
  } else if (contains(source.typed, "://")) {
    source.kind = Kind::url;
    source.location = source.typed;
  } else {
    source.location = variables.expand_path(text, origin);
    if (source.location.starts_with(kShippedPrefix)) {
      source.kind = Kind::shipped;
      source.location.erase(0, kShippedPrefix.size());
    }
  }
  return source;
}

Source Source::parse_argument(const std::string& text, const std::string& flag) {
  return parse(replace_all(text, "${", "$${"), {flag});
}

std::string Source::str() const {
  if (kind == Kind::apt) return "apt:" + location;
  return kind == Kind::shipped ? std::string(kShippedPrefix) + location : location;
}

uint32_t parse_mode(std::string_view text) {
  const std::optional<uint64_t> mode = parse_number(text.substr(text.starts_with("0o") ? 2 : 0), 8);
  if (!mode || *mode > 07777) {
    fail("bad-value", "`{}` is not a mode\n  write it in octal, from 0000 to 7777", text);
  }
  return static_cast<uint32_t>(*mode);
}

uint32_t parse_id(std::string_view text) {
  const std::optional<uint64_t> id = parse_number(text);
  if (!id || *id >= UINT32_MAX) {
    fail("bad-value",
         "`{}` is not a user or group id\n  write a number: the image has no names to look up",
         text);
  }
  return static_cast<uint32_t>(*id);
}

Entry parse_device(std::string_view type, std::string_view major, std::string_view minor) {
  constexpr uint64_t kMajors = 1 << 12;
  constexpr uint64_t kMinors = 1 << 20;
  const uint64_t major_number = parse_number(major).value_or(kMajors);
  const uint64_t minor_number = parse_number(minor).value_or(kMinors);
  if ((type != "c" && type != "b") || major_number >= kMajors || minor_number >= kMinors) {
    fail(
        "bad-value",
        "`{} {} {}` is not a device\n  write `c` or `b`, a major number below {} and a minor below "
        "{}",
        type, major, minor, kMajors, kMinors);
  }
  Entry entry;
  entry.type = type == "c" ? EntryType::character : EntryType::block;
  entry.major = static_cast<uint32_t>(major_number);
  entry.minor = static_cast<uint32_t>(minor_number);
  return entry;
}

}  // namespace pack
