#include "base/secrets.h"

#include <mutex>

#include "base/bytes.h"
#include "base/text.h"

namespace pack::inline base {
namespace {

// Anything shorter would be found in innocent text.
constexpr size_t kShortestSecret = 6;

std::mutex secrets_mutex;
Strings secrets;

}  // namespace

void remember_secret(std::string_view text) {
  const std::scoped_lock lock(secrets_mutex);
  if (text.size() >= kShortestSecret) add_once(secrets, std::string(text));
}

std::string without_secrets(std::string text) {
  const std::scoped_lock lock(secrets_mutex);
  for (const std::string& secret : secrets) text = replace_all(text, secret, "***");
  return text;
}

void remember_secrets_of_url(const std::string& url) {
  // A login with no colon is a token.
  const std::string login = login_of(contains(url, "://") ? url : replace_all(url, ":/", "://"));
  if (!login.empty()) remember_secret(login.substr(login.find(':') + 1) + "@");
  if (const size_t query = url.find('?'); query != std::string::npos)
    remember_secret(url.substr(query));
}

std::string login_of(const std::string& url) {
  const size_t scheme_end = url.find("://");
  if (scheme_end == std::string::npos) return "";
  const size_t host = scheme_end + 3;
  // A password that was not escaped may hold a slash, but then no number follows the colon.
  const size_t colon = url.find(':', host);
  const size_t slash = url.find_first_of("/?#", host);
  const bool has_odd_password = colon < slash && url.find('@', host) > slash && url[host] != '[' &&
                                !parse_number(url.substr(colon + 1, slash - colon - 1));
  const size_t at = has_odd_password ? url.find('@', host) : url.substr(0, slash).rfind('@');
  return at == std::string::npos ? "" : url.substr(host, at - host);
}

std::string without_credentials(const std::string& url) {
  if (url.find("://") == std::string::npos) return url;
  std::string plain = url;
  if (const std::string login = login_of(url); !login.empty())
    plain.erase(url.find("://") + 3, login.size() + 1);
  return without_secrets(plain.substr(0, plain.find_first_of("?#")));
}

}  // namespace pack::inline base
