#include "fetch/download.h"

#ifndef PACK_STATIC
#include <curl/curl.h>
#endif

#include <array>
#include <chrono>
#include <thread>

#include "base/error.h"
#include "base/files.h"
#include "base/log.h"
#include "base/secrets.h"
#include "base/text.h"

namespace pack::fetch {
#ifndef PACK_STATIC
namespace {

constexpr int kAttempts = 4;

// One attempt.
class Transfer {
 public:
  explicit Transfer(const std::string& url)
      : label_(fs::path(without_credentials(url)).filename()) {
    set(CURLOPT_URL, url.c_str());
    set(CURLOPT_PROTOCOLS_STR, is_loopback_url(url) ? "http,https" : "https");
    set(CURLOPT_FOLLOWLOCATION, 1L);
    set(CURLOPT_MAXREDIRS, 10L);
    set(CURLOPT_FAILONERROR, 1L);
    set(CURLOPT_CONNECTTIMEOUT, 30L);
    set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    set(CURLOPT_LOW_SPEED_TIME, 60L);
    set(CURLOPT_USERAGENT, "pack");
    set(CURLOPT_ERRORBUFFER, message_.data());
    set(CURLOPT_WRITEFUNCTION, receive);
    set(CURLOPT_WRITEDATA, this);
    for (const char* variable : {"SSL_CERT_FILE", "CURL_CA_BUNDLE"}) {
      if (const auto file = environment(variable)) {
        set(CURLOPT_CAINFO, file->c_str());
      }
    }
  }

  std::optional<Bytes> perform() {
    status_ = curl_easy_perform(handle_.get());
    if (write_error_) std::rethrow_exception(write_error_);
    return status_ == CURLE_OK ? std::optional(body_.finish()) : std::nullopt;
  }

  std::string cause() const {
    return message_[0] != '\0' ? message_.data() : curl_easy_strerror(status_);
  }

  bool may_pass() const {
    long http = 0;  // NOLINT(google-runtime-int): libcurl's type
    curl_easy_getinfo(handle_.get(), CURLINFO_RESPONSE_CODE, &http);
    if (status_ == CURLE_HTTP_RETURNED_ERROR) return http >= 500 || http == 408 || http == 429;
    return status_ != CURLE_PEER_FAILED_VERIFICATION && status_ != CURLE_URL_MALFORMAT &&
           status_ != CURLE_UNSUPPORTED_PROTOCOL && status_ != CURLE_TOO_MANY_REDIRECTS &&
           status_ != CURLE_SSL_CACERT_BADFILE;
  }

 private:
  template <typename Value>
  void set(CURLoption option, Value value) {
    curl_easy_setopt(handle_.get(), option, value);
  }

  static size_t receive(char* data, size_t /*one*/, size_t size, void* self) {
    auto& transfer = *static_cast<Transfer*>(self);
    try {
      transfer.body_.append({data, size});
      curl_off_t total = 0;
      curl_easy_getinfo(transfer.handle_.get(), CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &total);
      progress("{}: {}{}", transfer.label_, human_size(transfer.body_.size()),
               total > 0 ? " of " + human_size(static_cast<uint64_t>(total)) : "");
      return size;
    } catch (...) {
      transfer.write_error_ = std::current_exception();
      return 0;
    }
  }

  std::string label_;
  std::array<char, CURL_ERROR_SIZE> message_{};
  Spool body_;
  CURLcode status_ = CURLE_OK;
  std::exception_ptr write_error_;
  std::unique_ptr<CURL, void (*)(CURL*)> handle_{curl_easy_init(), curl_easy_cleanup};
};

}  // namespace
#endif

bool is_loopback_url(const std::string& url) {
  // What the client takes for the host counts, so a login with a slash in it does not.
  if (login_of(url).find_first_of("/?#") != std::string::npos) return false;
  const std::string plain = without_credentials(url);
  for (const char* scheme : {"http://", "https://"}) {
    for (const char* host : {"127.0.0.1", "localhost", "[::1]"}) {
      const std::string prefix = std::string(scheme) + host;
      if (plain.starts_with(prefix + ":") || plain.starts_with(prefix + "/")) return true;
    }
  }
  return false;
}

std::function<Bytes(const std::string&)> download = [](const std::string& url) -> Bytes {
  const std::string shown = without_credentials(url);
  if (!url.starts_with("https://") && !is_loopback_url(url)) {
    fail("bad-source",
         "{} is not an https:// URL\n  use https, or download the file and give its path", shown);
  }
#ifdef PACK_STATIC
  fail("download-failed",
       "cannot download {}: this static pack has no HTTPS\n  download the file and give its path",
       shown);
#else
  note("downloading", "downloading {}", shown);
  for (int attempt = 1;; ++attempt) {
    Transfer transfer(url);
    if (std::optional<Bytes> body = transfer.perform()) return *body;
    if (attempt == kAttempts || !transfer.may_pass()) {
      fail("download-failed",
           "cannot download {}: {}\n  check the URL, and https_proxy or SSL_CERT_FILE if your "
           "network needs them",
           shown, transfer.cause());
    }
    note("download-failed", "{}; trying again", transfer.cause());
    std::this_thread::sleep_for(std::chrono::milliseconds(250 << attempt));
  }
#endif
};

}  // namespace pack::fetch
