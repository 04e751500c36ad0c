#include "symbols/bundle/layout.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/json.h"
#include "formats/elf/split_units.h"
#include "formats/image/image_path.h"
#include "symbols/bundle/kernel_stand_in.h"

namespace pack::symbols {
namespace {

using Kind = BundleItem::Kind;

ListedFile link(const std::string& path, const std::string& target) {
  return {path, {}, fs::path(target).lexically_relative(fs::path(path).parent_path())};
}

// Names come from DWARF and from other people's bundles.
bool stays_inside(const std::string& relative) {
  const std::vector<std::string_view> names = split(relative, '/');
  return relative.size() < ImagePath::kLongestPath / 2 && !contains(relative, {"\0", 1}) &&
         std::ranges::none_of(names, [](std::string_view name) {
           return name.empty() || name == "." || name == ".." ||
                  name.size() > ImagePath::kLongestName;
         });
}

// No link may lie on the way to another.
void add_links(FileList& list, const std::map<std::string, std::string>& links) {
  for (const auto& [path, target] : links) {
    const auto below = links.lower_bound(path + "/");
    if (below == links.end() || !below->first.starts_with(path + "/")) {
      list.push_back(link(path, target));
    }
  }
}

// gdb looks beside the debug file: for PROGRAM.dwp, or for the name that the skeleton has.
void add_split_files(FileList& list, const std::string& home, const BundleItem& item) {
  std::map<uint64_t, std::string> places;
  std::map<std::string, std::string> links;
  for (const Bytes& data : item.split) {
    const std::optional<ElfFile> file = ElfFile::open(data);
    const auto units = file ? units_in(*file) : std::map<uint64_t, DwarfSections>();
    if (units.empty()) continue;
    const bool is_package = file->section(".debug_cu_index") != nullptr;
    const std::string path =
        fmt::format("{}/split/{:016x}.{}", home, units.begin()->first, is_package ? "dwp" : "dwo");
    list.push_back({path, data});
    if (!is_package) {
      places[units.begin()->first] = path;
      continue;
    }
    links[home + "/elf.dwp"] = path;
    for (const std::string& program : item.paths) {
      const std::string name = fs::path(program).filename().native() + ".dwp";
      if (stays_inside(name)) links[home + "/" + name] = path;
    }
  }
  const std::optional<ElfFile> skeletons = places.empty() ? std::nullopt : item.symbol_file();
  for (const SplitUnit& unit : skeletons ? split_units(*skeletons) : std::vector<SplitUnit>()) {
    const std::string name = fs::path(unit.name).lexically_normal();
    const std::string top = name.substr(0, name.find('/'));
    if (places.contains(unit.id) && stays_inside(name) && !has({"elf", "debug", "split"}, top)) {
      links[home + "/" + name] = places[unit.id];
    }
  }
  add_links(list, links);
}

}  // namespace

std::string perf_link(const std::string& id) {
  return fmt::format(".build-id/{}/{}", id.substr(0, 2), id.substr(2));
}

std::string debuginfod_path(const std::string& id, std::string_view what) {
  return fmt::format("buildid/{}/{}", id, what);
}

std::string object_folder(const std::string& key) {
  return "objects/" + key;
}

std::string kallsyms_folder(const std::string& id) {
  return "[kernel.kallsyms]/" + id;
}

std::string vdso_folder(const std::string& id) {
  return "[vdso]/" + id;
}

FileList files_of(const std::string& key, const BundleItem& item) {
  const std::string home = item.kind == Kind::vdso ? vdso_folder(key) : object_folder(key);
  const std::string code = home + (item.kind == Kind::vdso ? "/vdso" : "/elf");
  const std::string debug = home + "/debug";
  const bool has_elf = item.stores_elf();
  const bool has_code = has_elf && (item.has_code() || is_content_key(key));
  const bool has_symbols = has_elf && (item.holds >= Holds::names || !has_code);
  const bool is_whole = has_code && item.debug.empty();

  FileList list;
  if (!item.kallsyms.empty()) list.push_back({kallsyms_folder(key) + "/kallsyms", item.kallsyms});
  const bool needs_stand_in = item.kind == Kind::kernel && is_build_id(key) &&
                              !(has_code && ElfFile::open(item.elf)->has_symbol_table());
  if (needs_stand_in) {
    list.push_back({kallsyms_folder(key) + "/elf", kernel_stand_in(key, item.kallsyms.view())});
  }
  if (has_code) list.push_back({code, item.elf});
  if (has_symbols && !is_whole) list.push_back({debug, has_code ? item.debug : item.elf});
  add_split_files(list, home, item);
  if (is_content_key(key)) return list;

  if (has_symbols) {
    if (is_whole) list.push_back(link(debug, code));
    list.push_back(link(perf_link(key) + ".debug", is_whole ? code : debug));
    list.push_back(link(debuginfod_path(key, "debuginfo"), is_whole ? code : debug));
  }
  if (has_code) list.push_back(link(debuginfod_path(key, "executable"), code));
  // From a debug file alone perf can print wrong names, so it is not led to one.
  if (needs_stand_in || has_code) {
    list.push_back(link(perf_link(key), needs_stand_in ? kallsyms_folder(key) : home));
  }
  if (has_code && as_recorded(key) != key) list.push_back(link(perf_link(as_recorded(key)), home));
  return list;
}

Listing parse_listing(const Bytes& text, const std::string& name) {
  const Json items = Json::parse_versioned(text.view(), name, kBundleVersion)["items"];
  if (items.is_null()) fail("bad-json", "{} has no `items`, so pack did not write it", name);
  Listing listing;
  for (const Json& json : items.items()) {
    const std::string key = json["key"].text();
    if (!is_build_id(key) && !is_content_key(key)) {
      fail("damaged-bundle", "{}: `{}` is not a build id\n  build the bundle again", name, key);
    }
    BundleItem& item = listing[key];
    item.name = json["name"].text();
    for (const Kind kind : {Kind::kernel, Kind::vdso, Kind::alternate}) {
      if (json["kind"].text() == to_string(kind)) item.kind = kind;
    }
    for (const Holds holds : {Holds::code, Holds::names, Holds::full}) {
      if (json["holds"].text() == to_string(holds)) item.holds = holds;
    }
    item.paths = json["paths"].texts();
    if (!json["kaslr"].is_null()) item.kaslr = json["kaslr"].flag();
    if (is_build_id(json["vdso"].text())) item.vdso = json["vdso"].text();
    item.has_link_addresses = json["link_addresses"].flag();
    item.listed_hashes = json["sha256"].texts();
  }
  return listing;
}

std::string listing_text(const Listing& listing) {
  Json items = Json::array();
  for (const auto& [key, item] : listing) {
    Json json = Json::object({{"key", key},
                              {"kind", to_string(item.kind)},
                              {"name", item.name},
                              {"holds", to_string(item.holds)},
                              {"paths", item.paths}});
    if (item.kaslr) json.set("kaslr", *item.kaslr);
    if (!item.vdso.empty()) json.set("vdso", item.vdso);
    if (item.has_link_addresses) json.set("link_addresses", true);
    // An item that was only listed, and not read, has no bytes.
    Strings hashes = hashes_of(item);
    if (hashes.empty()) hashes = item.listed_hashes;
    if (!hashes.empty()) json.set("sha256", hashes);
    items.push(json);
  }
  return Json::object({{"version", kBundleVersion}, {"items", items}}).dump();
}

FileList links_by_path(const Listing& listing) {
  std::map<std::string, std::string> links;
  std::set<std::string> ambiguous;
  for (const auto& [key, item] : listing) {
    for (const std::string& path : is_content_key(key) ? item.paths : Strings()) {
      if (!path.starts_with('/') || path.starts_with("/.debug") || !stays_inside(path.substr(1))) {
        continue;
      }
      if (!links.emplace("symfs" + path, object_folder(key) + "/elf").second) {
        ambiguous.insert("symfs" + path);
      }
    }
  }
  for (const std::string& path : ambiguous) links.erase(path);
  // With --symfs, perf looks for build ids there and nowhere else.
  if (!links.empty()) links["symfs/.debug/.build-id"] = ".build-id";
  FileList list;
  add_links(list, links);
  return list;
}

}  // namespace pack::symbols
