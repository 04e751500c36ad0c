#include "symbols/bundle.h"

#include "base/error.h"
#include "base/hash.h"
#include "base/json.h"

namespace pack {
namespace {

using Kind = BundleItem::Kind;

constexpr const char* kListName = "bundle.json";
constexpr std::string_view kContentKey = "sha256-";

const char* name_of(Kind kind) {
  if (kind == Kind::kernel) return "kernel";
  return kind == Kind::vdso ? "vdso" : "file";
}

fs::path perf_link(const std::string& id) {
  return fs::path(".build-id") / id.substr(0, 2) / id.substr(2);
}

fs::path kallsyms_folder(const std::string& id) {
  return fs::path("[kernel.kallsyms]") / id;
}

fs::path elf_path(const std::string& key, Kind kind) {
  return kind == Kind::vdso ? fs::path("[vdso]") / key / "vdso" : fs::path("objects") / key / "elf";
}

void list_item(FileList& files, const std::string& key, const BundleItem& item) {
  const std::string up = "../../";
  const std::string elf = elf_path(key, item.kind);
  const std::string folder = elf.substr(0, elf.rfind('/'));
  if (!item.kallsyms.empty()) files.push_back({kallsyms_folder(key) / "kallsyms", item.kallsyms});
  if (!item.elf.empty()) files.push_back({elf, item.elf});
  if (key.starts_with(kContentKey)) return;

  const std::string link = perf_link(key);
  files.push_back({link, {}, up + (item.elf.empty() ? kallsyms_folder(key).native() : folder)});
  if (item.elf.empty()) return;
  files.push_back({"buildid/" + key + "/executable", {}, up + elf});
  if (item.holds < Holds::names) return;
  files.push_back({folder + "/debug", {}, elf.substr(folder.size() + 1)});
  files.push_back({link + ".debug", {}, up + elf});
  files.push_back({"buildid/" + key + "/debuginfo", {}, up + elf});
}

Bytes read_if_there(const fs::path& path) {
  return is_file(path) ? read_file(path) : Bytes();
}

}  // namespace

std::string to_string(Holds holds) {
  switch (holds) {
    case Holds::code:
      return "code";
    case Holds::names:
      return "names";
    case Holds::full:
      return "full";
    default:
      return "nothing";
  }
}

Holds holds_of(const ElfFile& file) {
  if (file.has_dwarf()) return Holds::full;
  return file.has_symbol_table() ? Holds::names : Holds::code;
}

std::string bundle_key(const ElfFile& file) {
  if (!file.build_id().empty()) return file.build_id();
  std::string hashes;
  for (const std::string_view segment : file.code()) hashes += sha256(segment);
  return std::string(kContentKey) + (hashes.empty() ? sha256(file.data()) : sha256(hashes));
}

Bundle Bundle::open(const fs::path& directory) {
  const fs::path list = directory / kListName;
  if (!is_file(list)) {
    fail("{} is not a symbol bundle: it has no {}\n  give the symbols/ folder of a build directory",
         directory.native(), kListName);
  }
  Bundle bundle;
  for (const Json& listed :
       Json::parse_versioned(read_file(list).view(), list, kVersion)["items"].items()) {
    const std::string key = listed["key"].text();
    const bool by_content = key.starts_with(kContentKey);
    if (key.size() < 4 ||
        key.find_first_not_of("0123456789abcdef", by_content ? kContentKey.size() : 0) !=
            std::string::npos) {
      fail("{}: `{}` is not a build id\n  build the bundle again", list.native(), key);
    }
    BundleItem item;
    item.name = listed["name"].text();
    for (const Kind kind : {Kind::kernel, Kind::vdso}) {
      if (listed["kind"].text() == name_of(kind)) item.kind = kind;
    }
    const fs::path elf = elf_path(key, item.kind);
    item.elf = read_if_there(directory / (by_content ? elf : perf_link(key) / elf.filename()));
    item.kallsyms = read_if_there(directory / kallsyms_folder(key) / "kallsyms");
    if (!item.kallsyms.empty()) item.holds = Holds::names;
    if (const auto file = ElfFile::open(item.elf); file && !file->is_truncated()) {
      item.holds = holds_of(*file);
    }
    bundle.add(key, std::move(item));
  }
  return bundle;
}

FileList Bundle::files() const {
  FileList files;
  Json items = Json::array();
  for (const auto& [key, item] : items_) {
    list_item(files, key, item);
    items.push(Json::object({{"key", key},
                             {"kind", name_of(item.kind)},
                             {"name", item.name},
                             {"holds", to_string(item.holds)}}));
  }
  files.push_back(
      {kListName, Bytes(Json::object({{"version", kVersion}, {"items", items}}).dump())});
  return files;
}

void Bundle::add(const std::string& key, BundleItem item) {
  const BundleItem* known = find(key);
  if (known == nullptr || item.holds > known->holds) items_[key] = std::move(item);
}

const BundleItem* Bundle::find(const std::string& key) const {
  const auto it = items_.find(key);
  return it == items_.end() ? nullptr : &it->second;
}

}  // namespace pack
