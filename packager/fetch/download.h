#pragma once

#include <functional>
#include <string>

#include "base/bytes.h"

namespace pack::fetch {

// Fetches an https:// URL, or an http:// one on this machine. Shows progress, retries what may
// pass, and honours the proxy variables and SSL_CERT_FILE. A unit test may replace it.
extern std::function<Bytes(const std::string& url)> download;

bool is_loopback_url(const std::string& url);

}  // namespace pack::fetch
