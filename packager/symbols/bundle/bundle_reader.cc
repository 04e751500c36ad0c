#include "symbols/bundle/bundle_reader.h"

#include "base/log.h"
#include "fetch/host_root.h"
#include "formats/archive/tarball.h"
#include "formats/kernel/symbol_table.h"

namespace pack::symbols {
namespace {

using Kind = BundleItem::Kind;

bool is_bundle_at(const FileSystem& root, const std::string& folder) {
  return root.walk(folder + "/" + kBundleList).found() || root.walk(folder + "/.build-id").found();
}

std::optional<std::string> bundle_in(const FileSystem& root, const std::string& top) {
  if (is_bundle_at(root, top)) return top;
  const bool is_build = root.walk(top + "/build.json").found();
  if (is_build && is_bundle_at(root, top + "/symbols")) return top + "/symbols";
  return std::nullopt;
}

// Finds the files of one key.
class ItemReader {
 public:
  ItemReader(const FileSystem& root, std::string key, const BundleItem* listed)
      : root_(root), key_(std::move(key)), listed_(listed) {
    if (listed != nullptr) item_ = *listed;
  }

  BundleItem read() && {
    const Walk perf = is_build_id(key_) ? root_.walk(perf_link(key_)) : Walk{Walk::End::absent, {}};
    // Before 4.8 perf's link led to the file itself.
    for (const char* name : {"", "/elf", "/vdso", "/debug"}) {
      if (perf.found()) take(perf.path.str() + name);
    }
    const bool perf_finds_code = best().has_code();
    if (listed_ == nullptr || !perf_finds_code || item_.holds < listed_->holds) take_the_rest();
    if (listed_ == nullptr && perf.found()) learn_from_perf_s_path(perf.path);
    if (listed_ == nullptr || item_.kind == Kind::kernel) read_kallsyms();
    if (best().holds == Holds::full) read_split_files();
    if (item_.name.empty()) item_.name = key_;

    if (listed_ == nullptr || !item_.damage.empty()) return std::move(item_);
    // A writer improves the files before the list.
    if (item_.holds > listed_->holds || (item_.has_code() && !was_listed_with_code())) {
      item_.listed_hashes.clear();
    }
    if (item_.holds < listed_->holds) {
      item_.damage = "files of it are missing";
    } else if (is_build_id(key_) && !perf_finds_code && item_.has_code() &&
               was_listed_with_code()) {
      item_.damage = perf_link(key_) + " does not lead to it";
    }
    return std::move(item_);
  }

 private:
  // If not, a writer may be between the code and the link to it.
  bool was_listed_with_code() const {
    if (listed_->kind == Kind::file) return !listed_->paths.empty();
    return listed_->kind == Kind::vdso || listed_->holds == Holds::full;
  }

  const BundleItem& best() {
    take_best_files(item_, files_);
    return item_;
  }

  void take(const std::string& path) {
    const Walk at = root_.walk(path);
    if (!at.found(EntryType::file) || !seen_.insert(at.path).second) return;
    if (at.path.is_within(ImagePath(kallsyms_folder(key_)))) return;
    // perf's cache has hard links, whose files a compiler may have written over since.
    const std::optional<ElfFile> file = ElfFile::open(root_.load(at.path).data);
    if (!file || file->is_truncated()) {
      item_.damage = at.path.relative() + " is cut short or damaged";
    } else if (const std::string key = bundle_key(*file); key != key_ && as_recorded(key) != key_) {
      item_.damage = at.path.relative() + " is another file";
    } else {
      files_.push_back(*file);
    }
  }

  void take_the_rest() {
    for (const char* name : {"/elf", "/debug"}) take(object_folder(key_) + name);
    if (!is_build_id(key_)) return;
    take(vdso_folder(key_) + "/vdso");
    take(perf_link(key_) + ".debug");
    for (const char* what : {"executable", "debuginfo"}) take(debuginfod_path(key_, what));
    if (listed_ != nullptr || files_.empty()) return;
    item_.kind = is_kernel(files_[0]) ? Kind::kernel : item_of(files_[0], "").kind;
    if (item_.kind == Kind::vdso) item_.name = "[vdso]";
  }

  // perf keeps /usr/bin/app as usr/bin/app/ID/elf.
  void learn_from_perf_s_path(const ImagePath& folder) {
    if (folder.name() != key_ || folder == ImagePath(object_folder(key_))) return;
    const std::string path = folder.parent().str();
    if (path.starts_with("/[") || item_.kind == Kind::vdso) return;
    item_.name = path;
    if (item_.kind == Kind::file) item_.paths = {path};
  }

  void read_kallsyms() {
    std::optional<Bytes> text = root_.read(kallsyms_folder(key_) + "/kallsyms");
    if (!text) text = root_.read(kallsyms_folder(key_));
    if (listed_ != nullptr) {
      item_.kallsyms = text.value_or(Bytes());
      return;
    }
    // What perf copied is one boot's, with its modules, and may be all zeros.
    const bool has_vmlinux = item_.kind == Kind::kernel && best().symbol_file()->has_symbol_table();
    const KallsymsTable symbols = has_vmlinux ? KallsymsTable::from_elf(*item_.symbol_file())
                                              : KallsymsTable::parse(text ? text->view() : "");
    if (symbols.empty()) return;
    item_.kind = Kind::kernel;
    item_.kallsyms = Bytes(symbols.text());
    item_.has_link_addresses = has_vmlinux;
  }

  void read_split_files() {
    const std::string folder = object_folder(key_) + "/split/";
    for (const std::string& name : root_.list(folder)) {
      const std::optional<ElfFile> file =
          ElfFile::open(root_.read(folder + name).value_or(Bytes()));
      if (file && !file->is_truncated()) {
        item_.split.push_back(file->data());
      } else {
        item_.damage = folder + name + " is cut short or damaged";
      }
    }
  }

  const FileSystem& root_;
  std::string key_;
  const BundleItem* listed_;
  BundleItem item_;
  std::set<ImagePath> seen_;
  std::vector<ElfFile> files_;
};

}  // namespace

Root unrecorded_root(const fs::path& directory) {
  const auto inputs = std::make_shared<fetch::Inputs>(directory);
  return {new fetch::HostRoot(directory, *inputs),
          [inputs](const FileSystem* root) { delete root; }};
}

std::optional<fs::path> bundle_folder(const fs::path& directory) {
  const std::optional<std::string> top = bundle_in(*unrecorded_root(directory), "");
  if (!top) return std::nullopt;
  return top->empty() ? directory : directory / top->substr(1);
}

std::optional<BundleReader> BundleReader::open(const fs::path& path) {
  if (is_dir(path)) {
    const std::optional<fs::path> folder = bundle_folder(path);
    return folder ? std::optional(BundleReader(*folder)) : std::nullopt;
  }
  return of_archive(read_file(path), path);
}

std::optional<BundleReader> BundleReader::of_archive(const Bytes& file, const fs::path& path) {
  if (!is_archive(file)) return std::nullopt;
  Tree tree = read_archive(unwrap_archive(file, path), path);
  const Strings names = tree.list("/");
  for (const std::string& name : names) {
    // `perf archive --all` packs the recording with an archive of the usual kind.
    const auto inner = name.ends_with(".symbols.tar.bz2") ? tree.read(name) : std::nullopt;
    if (inner) tree = read_archive(unwrap_archive(*inner, path), path);
  }
  std::optional<std::string> top = bundle_in(tree, "");
  if (!top && names.size() == 1) top = bundle_in(tree, "/" + names[0]);
  if (!top) return std::nullopt;
  if (!top->empty()) tree = tree.subtree(tree.walk(*top).path);
  return BundleReader(path, std::make_shared<const Tree>(std::move(tree)));
}

BundleReader::BundleReader(fs::path path, Root archive)
    : path_(std::move(path)), archive_(std::move(archive)) {
  if (const auto text = root()->read(kBundleList))
    listing_ = parse_listing(*text, path_ / kBundleList);
}

// Each use gets its own, so that files are let go and threads share nothing.
Root BundleReader::root() const {
  return archive_ ? archive_ : unrecorded_root(path_);
}

std::set<std::string> BundleReader::keys() const {
  const Root files = root();
  std::set<std::string> keys;
  for (const auto& [key, item] : listing_) keys.insert(key);
  for (const std::string& start : files->list(".build-id")) {
    for (const std::string& rest : files->list(".build-id/" + start)) {
      keys.insert(start + rest.substr(0, rest.find('.')));
    }
  }
  for (const char* folder : {"objects", "buildid", "[kernel.kallsyms]", "[vdso]"}) {
    for (const std::string& name : files->list(folder)) keys.insert(name);
  }
  // That is only the link by which perf finds a file with a longer id.
  for (const auto& [key, item] : listing_) {
    if (is_build_id(key) && !listing_.contains(as_recorded(key))) keys.erase(as_recorded(key));
  }
  std::erase_if(keys, [](const auto& key) { return !is_build_id(key) && !is_content_key(key); });
  return keys;
}

std::optional<BundleItem> BundleReader::load(const std::string& key) const {
  if (!is_build_id(key) && !is_content_key(key)) return std::nullopt;
  const auto read = [&](const std::string& wanted) {
    const auto known = listing_.find(wanted);
    return ItemReader(*root(), wanted, known != listing_.end() ? &known->second : nullptr).read();
  };
  BundleItem item = read(key);
  if (!listing_.contains(key)) {
    // A cache is expected to go stale.
    if (!item.damage.empty())
      warn("damaged-bundle", "{}: {}, and is not used", path_.native(),
           std::exchange(item.damage, ""));
    if (item.holds == Holds::nothing) return std::nullopt;
  }
  const std::optional<ElfFile> dwarf =
      item.holds == Holds::full ? item.symbol_file() : std::nullopt;
  if (const auto link = dwarf ? dwarf->debugaltlink() : std::nullopt;
      link && is_build_id(link->second)) {
    item.alternate = read(link->second).elf;
  }
  return item;
}

}  // namespace pack::symbols
