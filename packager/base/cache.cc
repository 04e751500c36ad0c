#include "base/cache.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/cache_space.h"
#include "base/error.h"
#include "base/hash.h"

namespace pack::inline base {
namespace {

// Anyone can create names under /tmp, and what the cache holds ends up in images.
fs::path private_temp_folder() {
  fs::path folder = temp_root() / fmt::format("pack-cache-{}", geteuid());
  mkdir(folder.c_str(), S_IRWXU);
  struct stat status {};
  if (lstat(folder.c_str(), &status) != 0 || !S_ISDIR(status.st_mode) ||
      status.st_uid != geteuid()) {
    fail("no-cache-folder",
         "there is no home directory for the cache, and {} is not ours\n  set PACK_CACHE_DIR",
         folder.native());
  }
  return folder;
}

void put_cached(const fs::path& root, const fs::path& path, std::string_view data) {
  if (!is_file(path)) remove_tree(path);
  replace_file(path, data);
  count_cache_growth(root, room_for(data.size()));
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
  const fs::path path = root_ / kCachedContents / hash;
  std::optional<Bytes> data = use_cached(path);
  if (data && sha256(*data) != hash) return std::nullopt;
  return data;
}

std::string Cache::store_content(const Bytes& data) const {
  std::string hash = sha256(data);
  put_cached(root_, folder(kCachedContents) / hash, data.view());
  return hash;
}

std::optional<Bytes> Cache::find(const std::string& key) const {
  const std::optional<Bytes> hash = use_cached(root_ / kCachedKeys / sha256(key));
  return hash ? find_content(std::string(hash->view())) : std::nullopt;
}

void Cache::store(const std::string& key, const Bytes& data) const {
  store_under_all({key}, data);
}

void Cache::store_under_all(const std::vector<std::string>& keys, const Bytes& data) const {
  const std::string hash = store_content(data);
  for (const std::string& key : keys) put_cached(root_, folder(kCachedKeys) / sha256(key), hash);
}

Bytes Cache::find_or_make(const std::string& key, const std::function<Bytes()>& make) const {
  if (auto data = find(key)) return *data;
  Bytes data = make();
  store(key, data);
  return data;
}

}  // namespace pack::inline base
