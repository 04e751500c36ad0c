#include "cli/symbols_common.h"

#include "cli/console.h"

namespace pack::cli {
namespace {

const Registration kGroup("symbols", "Work on symbol bundles");

void warn_of_gaps(const symbols::Stored& stored) {
  Strings without_code;
  Strings without_names;
  for (const auto& [key, item] : stored.items) {
    if (item.kind != symbols::BundleItem::Kind::file) continue;
    if (!item.has_code()) without_code.push_back(item.name);
    if (item.holds < symbols::Holds::names) without_names.push_back(item.name);
  }
  if (!without_code.empty()) {
    warn("debug-file-alone",
         "debug files without their programs serve gdb, but perf gets neither names nor stacks "
         "from them: {}\n  add the programs too",
         join_some(without_code, 3));
  }
  if (!without_names.empty()) {
    warn("missing-symbols",
         "no debug file was found for these stripped files, so only what they export has names: "
         "{}\n  add their debug files, or set DEBUGINFOD_URLS",
         join_some(without_names, 3));
  }
}

Json to_json(const std::string& key, const symbols::BundleItem& item) {
  Json json = Json::object({{"key", key},
                            {"build_id", symbols::is_build_id(key) ? Json(key) : Json()},
                            {"kind", to_string(item.kind)},
                            {"name", item.name},
                            {"paths", item.paths},
                            {"holds", to_string(item.holds)},
                            {"has_code", item.has_code()},
                            {"size", size_of(item)}});
  if (item.kind == symbols::BundleItem::Kind::kernel) json.set("kaslr", item.kaslr);
  if (!item.damage.empty()) json.set("damage", item.damage);
  return json;
}

void print_item(const std::string& key, const symbols::BundleItem& item) {
  std::string remark;
  if (item.kind == symbols::BundleItem::Kind::file && !item.has_code()) remark = " (no code)";
  if (!item.damage.empty()) remark = " (damaged: " + item.damage + ")";
  print("{:40}  {:7} {:>10}  {}{}\n", key, to_string(item.holds), human_size(size_of(item)),
        item.kind == symbols::BundleItem::Kind::kernel ? "kernel " : "",
        printable((item.paths.empty() ? item.name : join_some(item.paths, 3)) + remark));
}

}  // namespace

symbols::Holds parse_level(const std::string& text, symbols::Holds usual) {
  if (text.empty()) return usual;
  return index_among({"names", "full"}, text, "--level") == 0 ? symbols::Holds::names
                                                              : symbols::Holds::full;
}

Parameter level_flag(std::string* value, const std::string& usual) {
  return {"--level", value, "`full`, or `names` to leave out DWARF; default " + usual, "LEVEL"};
}

void require_output(const std::string& output, std::string_view what) {
  if (output.empty()) fail("usage", "there is nowhere to write to\n  name {} with -o", what);
}

uint64_t size_of(const symbols::BundleItem& item) {
  uint64_t size = item.elf.size() + item.debug.size() + item.kallsyms.size();
  for (const Bytes& file : item.split) size += file.size();
  return size;
}

Json list_items(const symbols::Items& items) {
  Json listed = Json::array();
  for (const auto& [key, item] : items) {
    console().wants_json ? listed.push(to_json(key, item)) : print_item(key, item);
  }
  return listed;
}

void print_result(const Json& json, const std::string& text) {
  console().wants_json ? console().set_result(json) : print_raw(text);
}

void print_stored(const symbols::Stored& stored, Json json) {
  warn_of_gaps(stored);
  json.set("bundle", stored.path.native());
  json.set("added", stored.added);
  json.set("improved", stored.improved);
  json.set("unchanged", stored.unchanged);
  print_result(json, fmt::format("{}: {} added, {} improved, {} already there\n",
                                 printable(stored.path.native()), stored.added, stored.improved,
                                 stored.unchanged));
}

}  // namespace pack::cli
