#include "base/cache.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/hash.h"

namespace pack {
namespace {

// Anyone can create names under /tmp, and what the cache holds ends up in images.
fs::path private_temp_folder() {
  fs::path folder = temp_root() / fmt::format("pack-cache-{}", geteuid());
  mkdir(folder.c_str(), S_IRWXU);
  struct stat status {};
  if (lstat(folder.c_str(), &status) != 0 || !S_ISDIR(status.st_mode) ||
      status.st_uid != geteuid()) {
    fail("there is no home directory for the cache, and {} is not ours\n  set PACK_CACHE_DIR",
         folder.native());
  }
  return folder;
}

}  // namespace

fs::path Cache::default_root() {
  if (const auto chosen = environment("PACK_CACHE_DIR")) return fs::absolute(*chosen);
  if (const auto base = environment("XDG_CACHE_HOME")) return fs::absolute(*base) / "pack";
  const auto home = environment("HOME");
  if (home && access(home->c_str(), W_OK) == 0) return fs::absolute(*home) / ".cache/pack";
  return private_temp_folder();
}

fs::path Cache::folder(const fs::path& name) const {
  make_directories(root_ / name);
  return root_ / name;
}

std::optional<Bytes> Cache::find_content(const std::string& hash) const {
  const fs::path path = root_ / "sha256" / hash;
  if (!is_file(path)) return std::nullopt;
  Bytes data = read_file(path);
  if (sha256(data) != hash) return std::nullopt;
  return data;
}

std::string Cache::store_content(const Bytes& data) const {
  std::string hash = sha256(data);
  replace_file(folder("sha256") / hash, data.view());
  return hash;
}

std::optional<Bytes> Cache::find(const std::string& key) const {
  const fs::path pointer = root_ / "keys" / sha256(key);
  if (!is_file(pointer)) return std::nullopt;
  return find_content(std::string(read_file(pointer).view()));
}

void Cache::store(const std::string& key, const Bytes& data) const {
  replace_file(folder("keys") / sha256(key), store_content(data));
}

Bytes Cache::find_or_make(const std::string& key, const std::function<Bytes()>& make) const {
  if (auto data = find(key)) return *data;
  Bytes data = make();
  store(key, data);
  return data;
}

}  // namespace pack
