#include "symbols/find/host_files.h"

#include "base/log.h"
#include "formats/archive/decoder.h"
#include "formats/kernel/modules.h"
#include "symbols/bundle/bundle_reader.h"
#include "symbols/find/debuginfod.h"
#include "symbols/find/kernel_items.h"
#include "symbols/find/running_kernel.h"

namespace pack::symbols {
namespace {

using Kind = BundleItem::Kind;

// Nobody named these files, so one that is unreadable or stale does not stop the work.
void go_on_if_it_fails(const std::string& name, const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    warn("file-not-used", "this host's {} is not used: {}", name, error.what());
  }
}

// A recording's paths are another machine's, so they may be absent here.
Bytes read_if_readable(const fs::path& path) {
  Bytes data;
  if (is_file(path)) go_on_if_it_fails(path, [&] { data = read_file(path); });
  return data;
}

fs::path path_of_module(const std::string& name) {
  const fs::path folder = fs::path("/lib/modules") / running_release();
  const Bytes index = read_if_readable(folder / "modules.dep");
  for (const std::string_view line : split(index.view(), '\n')) {
    const std::string_view path = line.substr(0, line.find(':'));
    if (!contains(path, "..") && module_name(ImagePath(path)) == name) return folder / path;
  }
  return {};
}

std::optional<BundleItem> in_perf_cache(const std::string& id) {
  static const std::optional<BundleReader> cache =
      is_dir(perf_cache_directory()) ? BundleReader::open(perf_cache_directory()) : std::nullopt;
  std::optional<BundleItem> item = cache ? cache->load(id) : std::nullopt;
  return item && item->holds != Holds::nothing ? item : std::nullopt;
}

class HostSearch {
 public:
  HostSearch(std::string name, std::string id, Holds wanted)
      : name_(std::move(name)), id_(std::move(id)), wanted_(wanted) {}

  std::optional<BundleItem> kernel() const {
    std::optional<BundleItem> cached = in_perf_cache(id_);
    if (cached && cached->holds >= wanted_) return cached;
    const bool is_running = running_build_id() == id_;
    const std::string release = is_running ? running_release() : name_;
    Kernel kernel;
    kernel.build_id = id_;
    if (is_running)
      kernel.symbols = KallsymsTable::parse(read_if_readable("/proc/kallsyms").view());
    for (const char* pattern :
         {"/usr/lib/debug/boot/vmlinux-*", "/usr/lib/debug/lib/modules/*/vmlinux",
          "/lib/modules/*/build/vmlinux", "/boot/vmlinux-*", "/boot/vmlinuz-*",
          "/lib/modules/*/vmlinuz"}) {
      if (kernel.debug || (!kernel.symbols.empty() && wanted_ != Holds::full)) break;
      const std::string path = replace_all(pattern, "*", release);
      go_on_if_it_fails(path, [&] { take_kernel_at(path, kernel); });
    }
    if (kernel.release.empty()) kernel.release = release;
    kernel.image.reset();
    for (KeyedItem& found : kernel_items(kernel, wanted_, places_)) {
      if (found.item.holds > (cached ? cached->holds : Holds::nothing))
        return std::move(found.item);
    }
    return cached;
  }

  std::optional<BundleItem> file(Kind kind) {
    const bool is_module = kind == Kind::file && !name_.starts_with('/');
    const fs::path path = is_module ? path_of_module(name_) : fs::path(name_);
    Bytes data = kind == Kind::vdso ? running_vdso() : read_if_readable(path);
    if (is_module || contains(name_, ".ko.")) data = decompress_if_needed(data, path);
    FoundFile found{{}, name_};
    std::optional<ElfFile> program = open_with_id(data, id_);
    if (program && kind == Kind::file) found = found_at(path);

    std::optional<BundleItem> cached = in_perf_cache(id_);
    const bool has_cached_code = cached && cached->has_code();
    if (has_cached_code && cached->holds >= wanted_ &&
        (!program || holds_of(*program) < cached->holds)) {
      return cached;
    }
    if (!program && has_cached_code) program = ElfFile::open(cached->elf);
    if (!program) program = open_with_id(download_executable(id_).value_or(Bytes()), id_);
    if (!program && cached) program = cached->symbol_file();
    if (!program) {
      found = find_by_build_id(id_, places_).value_or(found);
      program = open_with_id(found.entry.data, id_);
    }
    if (!program) return std::nullopt;

    BundleItem item =
        with_debug_files(*program, is_module && found.root ? path.native() : name_, found);
    if (cached && cached->holds > item.holds) {
      take_best_files(item, {*program, *cached->symbol_file()});
      item.alternate = cached->alternate;
      item.split = cached->split;
    }
    if (kind == Kind::vdso) item.kind = kind;
    return item;
  }

  std::optional<KeyedItem> file_with(uint64_t checksum) const {
    const std::optional<ElfFile> program = ElfFile::open(read_if_readable(name_));
    if (!program || program->is_truncated() || code_checksum(*program) != checksum) return {};
    return KeyedItem{bundle_key(*program), with_debug_files(*program, name_, found_at(name_))};
  }

 private:
  FoundFile found_at(const fs::path& path) const {
    return {{}, path, root_, ImagePath(fs::canonical(path).native())};
  }

  void take_kernel_at(const std::string& path, Kernel& kernel) const {
    const Bytes data = read_if_readable(path);
    if (data.empty() || (has_elf_magic(data) && !open_with_id(data, id_))) return;
    Kernel found = kernel_in(data, path);
    if (found.build_id == id_ && !found.symbols.empty()) kernel = std::move(found);
  }

  BundleItem with_debug_files(const ElfFile& program, const std::string& name,
                              const FoundFile& found) const {
    BundleItem item = item_of(program, name);
    go_on_if_it_fails("debug file for " + name, [&] {
      const std::optional<FoundFile> debug =
          item.holds < wanted_ ? find_debug_file(program, found, false, places_) : std::nullopt;
      if (debug) take_best_files(item, {program, *ElfFile::open(debug->entry.data)});
      if (wanted_ == Holds::full)
        item = item_with_debug_files(program, name, found, debug, places_);
    });
    return item;
  }

  std::string name_;
  std::string id_;
  Holds wanted_;
  Root root_ = unrecorded_root("/");
  DebugPlaces places_{{root_}, nullptr, download_debug_file};
};

}  // namespace

std::optional<BundleItem> find_on_host(Kind kind, const std::string& name,
                                       const std::string& build_id, Holds wanted) {
  if (!is_build_id(build_id)) return std::nullopt;
  HostSearch search(name, build_id, wanted);
  std::optional<BundleItem> item;
  go_on_if_it_fails("copy of " + name,
                    [&] { item = kind == Kind::kernel ? search.kernel() : search.file(kind); });
  return item;
}

std::optional<KeyedItem> find_on_host(const std::string& path, uint64_t checksum, Holds wanted) {
  std::optional<KeyedItem> item;
  go_on_if_it_fails("copy of " + path,
                    [&] { item = HostSearch(path, "", wanted).file_with(checksum); });
  return item;
}

fs::path perf_cache_directory() {
  return fs::path(environment("HOME").value_or(".")) / ".debug";
}

}  // namespace pack::symbols
