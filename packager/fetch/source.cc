#include "fetch/source.h"

#include "base/files.h"
#include "base/secrets.h"
#include "base/shipped.h"

namespace pack::fetch {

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
    variables.remember_secrets_in(source.location);
  } else {
    // It may be a URL that lacks a slash.
    if (source.typed.starts_with("http")) variables.remember_secrets_in(source.typed);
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
  if (kind == Kind::url) return without_credentials(location);
  return kind == Kind::shipped ? std::string(kShippedPrefix) + location : location;
}

}  // namespace pack::fetch
