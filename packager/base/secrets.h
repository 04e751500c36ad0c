#pragma once

#include <string>
#include <string_view>

namespace pack::inline base {

// From now on, no diagnostic shows this text.
void remember_secret(std::string_view text);
std::string without_secrets(std::string text);

// Remembers the password and the values of the query.
void remember_secrets_of_url(const std::string& url);
// The "user:password" of a URL; empty if it has none.
std::string login_of(const std::string& url);
// The URL for messages and records: with no login, query, fragment or remembered secret.
std::string without_credentials(const std::string& url);

}  // namespace pack::inline base
