#include "symbols/find/host_files.h"

#include "base/log.h"
#include "fetch/host_root.h"
#include "formats/archive/decoder.h"
#include "formats/kernel/modules.h"
#include "symbols/bundle/bundle_reader.h"
#include "symbols/find/debuginfod.h"
#include "symbols/find/kernel_items.h"
#include "symbols/find/running_kernel.h"

namespace pack::symbols {
namespace {

using Kind = BundleItem::Kind;

// A recording's paths are another machine's, so whatever is here may be unreadable or absent.
Bytes read_if_readable(const fs::path& path) {
  try {
    return is_file(path) ? read_file(path) : Bytes();
  } catch (const Error&) {
    return {};
  }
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

std::optional<ElfFile> with_id(const Bytes& data, const std::string& id) {
  std::optional<ElfFile> file = ElfFile::open(data);
  return file && !file->is_truncated() && file->build_id() == id ? file : std::nullopt;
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
      if (auto found = kernel_at(replace_all(pattern, "*", release))) kernel = std::move(*found);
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
    fetch::FoundFile found{{}, name_};
    std::optional<ElfFile> program = with_id(data, id_);
    if (program && kind == Kind::file)
      found = {{}, path, root_, ImagePath(fs::canonical(path).native())};

    std::optional<BundleItem> cached = in_perf_cache(id_);
    const bool has_cached_code = cached && cached->has_code();
    if (has_cached_code && cached->holds >= wanted_ &&
        (!program || holds_of(*program) < cached->holds)) {
      return cached;
    }
    if (!program && has_cached_code) program = ElfFile::open(cached->elf);
    if (!program) program = with_id(download_executable(id_).value_or(Bytes()), id_);
    if (!program && cached) program = cached->symbol_file();
    if (!program) {
      found = find_by_build_id(id_, places_).value_or(found);
      program = with_id(found.entry.data, id_);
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

 private:
  std::optional<Kernel> kernel_at(const std::string& path) const {
    const Bytes data = read_if_readable(path);
    if (data.empty() || (has_elf_magic(data) && !with_id(data, id_))) return std::nullopt;
    try {
      Kernel kernel = kernel_in(data, path);
      if (kernel.build_id == id_ && !kernel.symbols.empty()) return kernel;
    } catch (const Error&) {
      // A kernel that pack cannot read is as good as none.
    }
    return std::nullopt;
  }

  // Nobody named these files, so a stale one is not used but does not stop the work.
  BundleItem with_debug_files(const ElfFile& program, const std::string& name,
                              const fetch::FoundFile& found) const {
    BundleItem item = item_of(program, name);
    try {
      const std::optional<fetch::FoundFile> debug =
          item.holds < wanted_ ? find_debug_file(program, found, false, places_) : std::nullopt;
      if (debug) take_best_files(item, {program, *ElfFile::open(debug->entry.data)});
      if (wanted_ == Holds::full)
        item = item_with_debug_files(program, name, found, debug, places_);
    } catch (const Error& error) {
      warn("file-not-used", "{}", error.what());
    }
    return item;
  }

  std::string name_;
  std::string id_;
  Holds wanted_;
  fetch::Inputs unrecorded_{"/"};
  Root root_ = std::make_shared<fetch::HostRoot>("/", unrecorded_);
  DebugPlaces places_{{root_}, nullptr, download_debug_file};
};

}  // namespace

std::optional<BundleItem> find_on_host(Kind kind, const std::string& name,
                                       const std::string& build_id, Holds wanted) {
  if (!is_build_id(build_id)) return std::nullopt;
  HostSearch search(name, build_id, wanted);
  try {
    return kind == Kind::kernel ? search.kernel() : search.file(kind);
  } catch (const Error& error) {
    warn("file-not-used", "this host's copy of {} is not used: {}", name, error.what());
    return std::nullopt;
  }
}

fs::path perf_cache_directory() {
  return fs::path(environment("HOME").value_or(".")) / ".debug";
}

}  // namespace pack::symbols
