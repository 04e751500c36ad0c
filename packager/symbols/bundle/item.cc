#include "symbols/bundle/item.h"

#include <elf.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "base/error.h"
#include "base/hash.h"
#include "formats/elf/join.h"
#include "formats/elf/split_units.h"
#include "formats/elf/strip.h"
#include "formats/kernel/symbol_table.h"
#include "formats/perfdata/recorder_protocol.h"
#include "symbols/find/mini_debug_info.h"

namespace pack::symbols {
namespace {

using Kind = BundleItem::Kind;

constexpr std::string_view kContentKey = "sha256-";

std::string_view contents(const ElfFile& file, std::string_view name) {
  const ElfSection* section = file.section(name);
  return section != nullptr ? section->data : "";
}

// dwz makes it, of DWARF or only of strings.
bool is_alternate(const ElfFile& file) {
  return !file.build_id().empty() && !file.has_symbol_table() && !has_code(file) &&
         file.section(".text") == nullptr &&
         (file.has_dwarf() || file.section(".debug_str") != nullptr);
}

// Then any rewriting would change its key.
bool is_keyed_by_bytes(const ElfFile& file) {
  return file.build_id().empty() && file.code().empty();
}

bool is_richer(const ElfFile& a, const ElfFile& b) {
  const auto rank = [](const ElfFile& file) {
    return std::pair(holds_of(file), contents(file, ".symtab").size());
  };
  return &a != &b && rank(a) > rank(b);
}

// A linker's build id does not cover the symbol table, so renaming a function can keep it.
bool names_conflict(const ElfFile& a, const ElfFile& b) {
  const auto same = [&](const char* name) { return contents(a, name) == contents(b, name); };
  if (a.is_relocatable() || (same(".symtab") && same(".strtab"))) return false;
  std::map<uint64_t, std::set<std::string_view>> names;
  const auto unversioned = [](std::string_view name) { return name.substr(0, name.find('@')); };
  a.for_each_symbol([&](const ElfSymbol& symbol) {
    if (symbol.is_function) names[symbol.address].insert(unversioned(symbol.name));
  });
  std::map<uint64_t, bool> agreed;
  b.for_each_symbol([&](const ElfSymbol& symbol) {
    const auto known = symbol.is_function ? names.find(symbol.address) : names.end();
    if (known == names.end()) return;
    agreed[symbol.address] |= known->second.contains(unversioned(symbol.name));
  });
  return std::ranges::any_of(agreed, [](const auto& address) { return !address.second; });
}

bool code_differs(const ElfFile& a, const ElfFile& b) {
  if (!has_code(a) || !has_code(b)) return false;
  return a.is_loadable() ? !a.has_instructions_of(b) : contents(a, ".text") != contents(b, ".text");
}

void require_one_program(const std::string& key, const BundleItem& known, const BundleItem& other) {
  // A kernel patches its own code and that of its vDSO.
  if (known.kind != Kind::file || other.kind != Kind::file) return;
  for (const ElfFile& a : known.files()) {
    for (const ElfFile& b : other.files()) {
      if (!code_differs(a, b) && !names_conflict(a, b)) continue;
      fail("build-id-clash",
           "{} and {} differ but have one build id, {}, so one would get the other's names\n"
           "  compile them with -g, and link them with -Wl,--build-id=sha1",
           known.name, other.name, key);
    }
  }
}

void take_better_kallsyms(const std::string& key, BundleItem& item, const BundleItem& other) {
  if (other.kallsyms.empty()) return;
  const bool moves = other.has_link_addresses && !item.has_link_addresses;
  if (moves) item.has_link_addresses = true;
  if (item.kallsyms.empty()) item.kallsyms = other.kallsyms;
  if (item.kallsyms == other.kallsyms) return;
  const KallsymsTable ours = KallsymsTable::parse(item.kallsyms.view());
  const KallsymsTable theirs = KallsymsTable::parse(other.kallsyms.view());
  const bool keeps_ours = ours.size() >= theirs.size();
  const KallsymsTable& richer = keeps_ours ? ours : theirs;
  if (const auto function = (keeps_ours ? theirs : ours).disagreement(richer)) {
    fail("wrong-kernel",
         "two lists of names for the kernel {} disagree on where {} is\n  one is of another "
         "kernel: use the vmlinux or the image itself",
         key, *function);
  }
  if (keeps_ours && !moves) return;
  item.kallsyms = Bytes(richer.moved_to((moves ? theirs : ours).text_start()).text());
}

size_t count_units(const std::vector<Bytes>& files) {
  size_t count = 0;
  for (const Bytes& data : files) {
    if (const std::optional<ElfFile> file = ElfFile::open(data)) count += units_in(*file).size();
  }
  return count;
}

void make_readable(BundleItem& item) {
  join_files(item);
  for (Bytes* data : {&item.elf, &item.debug}) {
    if (const std::optional<ElfFile> file = ElfFile::open(*data);
        file && !is_keyed_by_bytes(*file)) {
      *data = without_mapping_symbols(without_zstd_sections(*file, item.name)).data();
    }
  }
}

}  // namespace

std::string to_string(Holds holds) {
  return std::array{"nothing", "code", "names", "full"}.at(static_cast<size_t>(holds));
}

std::string to_string(Kind kind) {
  return std::array{"file", "kernel", "vdso", "alternate"}.at(static_cast<size_t>(kind));
}

Holds holds_of(const ElfFile& file) {
  if (file.has_dwarf() || is_alternate(file)) return Holds::full;
  return file.has_symbol_table() ? Holds::names : Holds::code;
}

bool has_code(const ElfFile& file) {
  if (!file.is_relocatable()) return file.is_loadable();
  return std::ranges::any_of(file.sections(), [](const ElfSection& section) {
    return section.allocated && section.type == SHT_PROGBITS;
  });
}

bool is_kernel(const ElfFile& file) {
  return !file.is_relocatable() && file.section(".init.text") != nullptr &&
         file.section("__param") != nullptr;
}

std::string bundle_key(const ElfFile& file) {
  if (!file.build_id().empty()) return file.build_id();
  std::string hashes;
  for (const std::string_view segment : file.code()) hashes += sha256(segment);
  return std::string(kContentKey) + (hashes.empty() ? sha256(file.data()) : sha256(hashes));
}

uint64_t code_checksum(const ElfFile& file) {
  uint64_t sum = CODE_CHECKSUM_START;
  for (const std::string_view segment : file.loaded_bytes()) {
    sum = add_to_code_checksum(sum, segment.data(), segment.size());
  }
  return sum;
}

std::string as_recorded(const std::string& id) {
  return id.substr(0, 40);
}

bool is_build_id(std::string_view key) {
  return key.size() >= 4 && key.size() <= 128 && is_hex(key);
}

bool is_content_key(std::string_view key) {
  return key.starts_with(kContentKey) && is_build_id(key.substr(kContentKey.size()));
}

std::optional<ElfFile> open_with_id(const Bytes& data, const std::string& id) {
  std::optional<ElfFile> file = ElfFile::open(data);
  const bool has_id = file && (file->build_id() == id || as_recorded(file->build_id()) == id);
  return has_id && !file->is_truncated() ? file : std::nullopt;
}

std::vector<ElfFile> BundleItem::files() const {
  std::vector<ElfFile> opened;
  for (const Bytes& data : {elf, debug}) {
    if (std::optional<ElfFile> file = ElfFile::open(data)) opened.push_back(std::move(*file));
  }
  return opened;
}

bool BundleItem::has_code() const {
  const std::optional<ElfFile> file = ElfFile::open(elf);
  return file && symbols::has_code(*file);
}

Strings hashes_of(const BundleItem& item) {
  std::vector<Bytes> files{item.stores_elf() ? item.elf : Bytes(), item.debug, item.kallsyms};
  files.insert(files.end(), item.split.begin(), item.split.end());
  Strings hashes;
  for (const Bytes& file : files) {
    if (!file.empty()) hashes.push_back(sha256(file));
  }
  std::ranges::sort(hashes);
  return hashes;
}

std::string damage_of(const BundleItem& item) {
  if (!item.damage.empty() || item.listed_hashes.empty()) return item.damage;
  const auto is_listed = [&](const std::string& hash) { return has(item.listed_hashes, hash); };
  return std::ranges::all_of(hashes_of(item), is_listed)
             ? ""
             : "a file has other bytes than were written";
}

BundleItem item_of(const ElfFile& file, const std::string& name) {
  BundleItem item{Kind::file, name};
  if (is_alternate(file)) {
    item.kind = Kind::alternate;
  } else if (has({"linux-vdso.so.1", "linux-gate.so.1"}, file.linkage().soname)) {
    item = {Kind::vdso, "[vdso]"};
  } else if (has_code(file) && name.starts_with('/')) {
    item.paths = {name};
  }
  take_best_files(item, {file});
  return item;
}

void take_best_files(BundleItem& item, const std::vector<ElfFile>& files) {
  const ElfFile* code = nullptr;
  const ElfFile* symbols = nullptr;
  for (const ElfFile& file : files) {
    // Stock perf goes by the offsets in the file, which patchelf changes.
    const bool is_better =
        code == nullptr || (is_richer(file, *code) && file.is_laid_out_like(*code));
    if (has_code(file) && is_better) code = &file;
    if (symbols == nullptr || is_richer(file, *symbols)) symbols = &file;
  }
  item.holds = item.kallsyms.empty() ? Holds::nothing : Holds::names;
  item.elf = item.debug = {};
  if (symbols == nullptr) return;
  item.elf = (code != nullptr ? code : symbols)->data();
  if (code != nullptr && is_richer(*symbols, *code)) item.debug = symbols->data();
  Holds held = holds_of(*symbols);
  if (held == Holds::code && mini_debug_info(*symbols)) held = Holds::names;
  if (item.kind != Kind::kernel || held == Holds::full) item.holds = held;
}

void join_files(BundleItem& item) {
  std::optional<ElfFile> file = ElfFile::open(item.elf);
  // A module's relocations refer to its own symbol table, so it cannot take another's.
  if (!file || file->is_relocatable() || is_keyed_by_bytes(*file)) return;
  if (const std::optional<ElfFile> debug = ElfFile::open(std::exchange(item.debug, {}))) {
    file = join_debug_file(*file, *debug, item.name);
  }
  if (const auto mini = file->has_symbol_table() ? std::nullopt : mini_debug_info(*file)) {
    file = join_mini_debug_info(*file, *mini);
  }
  item.elf = file->data();
}

BundleItem combine(const std::string& key, const BundleItem& known, const BundleItem& other) {
  require_one_program(key, known, other);
  BundleItem item = known;
  item.damage.clear();
  item.listed_hashes.clear();
  const bool has_hole = known.damage.empty() && !damage_of(known).empty();
  if (has_hole && !other.kallsyms.empty()) item.kallsyms = {};
  // A debug file does not say what its program is or where it lay.
  const bool names_it = item.name.empty() || item.name == key ||
                        (item.kind == Kind::file && item.paths.empty() && other.has_code());
  if (names_it || (item.kind == Kind::file && other.kind != Kind::file)) item.name = other.name;
  if (item.kind == Kind::file) item.kind = other.kind;
  for (const std::string& path : other.paths) add_once(item.paths, path);
  std::ranges::sort(item.paths);
  if (!item.kaslr) item.kaslr = other.kaslr;
  if (item.vdso.empty()) item.vdso = other.vdso;
  if (item.alternate.empty()) item.alternate = other.alternate;
  if (item.split.empty() ||
      (!other.split.empty() && count_units(other.split) > count_units(item.split))) {
    item.split = other.split;
  }
  take_better_kallsyms(key, item, other);
  std::vector<ElfFile> files = (has_hole ? other : known).files();
  for (ElfFile& file : (has_hole ? known : other).files()) files.push_back(std::move(file));
  take_best_files(item, files);
  make_readable(item);
  return item;
}

BundleItem names_only(BundleItem item) {
  if (item.holds != Holds::full) return item;
  std::vector<ElfFile> files;
  for (const ElfFile& file : item.kind == Kind::kernel ? std::vector<ElfFile>() : item.files()) {
    const bool can_shrink = file.has_dwarf() && !is_keyed_by_bytes(file);
    files.push_back(can_shrink ? strip(file, Strip::dwarf, item.name) : file);
    // A stripped module has a symbol table too, but its static functions are in its debug file.
    if (files.back().has_symbol_table() && !file.is_relocatable()) break;
  }
  take_best_files(item, files);
  item.alternate = {};
  item.split.clear();
  return item;
}

}  // namespace pack::symbols
