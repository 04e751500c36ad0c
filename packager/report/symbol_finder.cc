#include "report/symbol_finder.h"

#include "base/error.h"
#include "base/log.h"
#include "symbols/host_files.h"

namespace pack {
namespace {

bool has_code(const BundleItem& item) {
  const std::optional<ElfFile> file = ElfFile::open(item.elf);
  return file && !file->segments().empty();
}

// Two copies of one build: one may have the code, and the other the symbols.
void take_best_of(std::optional<BundleItem>& best, BundleItem other) {
  if (!other.damage.empty()) warn("{}: {}", other.name, other.damage);
  if (!best) {
    best = std::move(other);
    return;
  }
  if (other.holds > best->holds) std::swap(*best, other);
  if (best->kallsyms.empty()) best->kallsyms = other.kallsyms;
  if (!has_code(*best) && has_code(other)) {
    if (best->debug.empty()) best->debug = best->elf;
    best->elf = other.elf;
  }
}

}  // namespace

SymbolFinder::SymbolFinder(const Recording& recording, std::vector<const Bundle*> bundles,
                           bool use_host)
    : recording_(recording),
      bundles_(std::move(bundles)),
      use_host_(use_host),
      slots_(recording.files.size()) {}

const Binary* SymbolFinder::by_id(Kind kind, const std::string& name, const std::string& id) {
  const std::scoped_lock lock(mutex_);
  const auto [known, is_new] = binaries_.try_emplace(id);
  if (is_new) {
    std::optional<BundleItem> best;
    for (const Bundle* bundle : bundles_) {
      if (const BundleItem* item = bundle->find(id)) take_best_of(best, *item);
    }
    const bool is_enough = best &&
                           (kind == Kind::vdso ? has_code(*best) : best->holds >= Holds::names) &&
                           (kind != Kind::file || !module_name_of(name).empty() || has_code(*best));
    if (use_host_ && !is_enough) {
      const Holds wanted = kind == Kind::file ? Holds::full : Holds::names;
      if (auto item = find_on_host(kind, name, id, wanted)) take_best_of(best, std::move(*item));
    }
    if (best && (!best->elf.empty() || !best->kallsyms.empty())) known->second.emplace(*best);
  }
  return known->second ? &*known->second : nullptr;
}

SymbolFinder::Keys SymbolFinder::items_where(
    const std::function<bool(const BundleItem&)>& matches) const {
  Keys keys;
  for (const Bundle* bundle : bundles_) {
    for (const auto& [key, item] : bundle->items()) {
      if (matches(item)) keys.emplace(key, &item);
    }
  }
  return keys;
}

SymbolFinder::Keys SymbolFinder::items_at(const std::string& path) const {
  return items_where([&](const BundleItem& item) {
    return item.kind == Kind::file && (item.name == path || has(item.paths, path));
  });
}

// If a file that has a build id is not the one that the bundle has at its path, nor will others be.
bool SymbolFinder::is_of_other_build() const {
  return std::ranges::any_of(recording_.files, [&](const RecordedFile& file) {
    const Keys keys = file.build_id.empty() ? Keys() : items_at(file.path);
    return !keys.empty() && !keys.contains(file.build_id);
  });
}

const Binary* SymbolFinder::without_id(const RecordedFile& file) {
  const std::scoped_lock lock(mutex_);
  if (file.path == "[vdso]") {
    const std::string id = kernel() != nullptr ? kernel()->item().vdso : "";
    return id.empty() ? nullptr : by_id(Kind::vdso, file.path, id);
  }
  const Keys keys = items_at(file.path);
  if (keys.empty()) return nullptr;
  const Binary* binary = by_id(Kind::file, file.path, keys.begin()->first);
  const char* obstacle = nullptr;
  if (keys.size() > 1) {
    obstacle = "several builds have that path";
  } else if (binary == nullptr || is_of_other_build() ||
             !binary->could_be_mapped_as(file.mapped_offset, file.mapped_size)) {
    obstacle = "the file that the bundle has at that path is of another build";
  }
  warn("{} has no build id for {}, {}", recording_.name, file.path,
       obstacle != nullptr
           ? fmt::format("and {}, so it gets no names", obstacle)
           : "so it is matched by path\n  its names are right only if the bundle was built with "
             "the image that ran");
  return obstacle != nullptr ? nullptr : binary;
}

const CodeGuide* SymbolFinder::guide_of(size_t file) {
  Slot& slot = slots_[file];
  std::call_once(slot.sought, [&] {
    const RecordedFile& recorded = recording_.files[file];
    if (recorded.anonymous_in) return;
    const Kind kind = recorded.path == "[vdso]" ? Kind::vdso : Kind::file;
    const Binary* binary = recorded.build_id.empty()
                               ? without_id(recorded)
                               : by_id(kind, recorded.path, recorded.build_id);
    if (binary != nullptr && !binary->files().empty()) slot.guide.emplace(*binary);
  });
  return slot.guide ? &*slot.guide : nullptr;
}

const Binary* SymbolFinder::kernel() {
  const std::scoped_lock lock(mutex_);
  if (kernel_) return *kernel_;
  const RecordedKernel& recorded = recording_.kernel;
  std::string id = recorded.build_id;
  if (id.empty()) {
    const Keys keys = items_where([&](const BundleItem& item) {
      return item.kind == Kind::kernel && item.name == recorded.release;
    });
    if (keys.size() == 1) {
      id = keys.begin()->first;
      warn("{} has no build id for the kernel, so it is matched by its release, {}",
           recording_.name, recorded.release);
    }
  }
  return kernel_.emplace(id.empty() ? nullptr : by_id(Kind::kernel, recorded.release, id));
}

const Binary* SymbolFinder::only_kernel() {
  const Keys keys = items_where([](const BundleItem& item) { return item.kind == Kind::kernel; });
  if (keys.size() > 1) {
    fail("--guest-symbols: there are {} kernels in it\n  pass the bundle of the guest's own build",
         keys.size());
  }
  kernel_ = keys.empty() ? nullptr : by_id(Kind::kernel, "", keys.begin()->first);
  return *kernel_;
}

const Binary* SymbolFinder::module(const std::string& name, const std::string& build_id) {
  const std::scoped_lock lock(mutex_);
  if (!build_id.empty()) return by_id(Kind::file, "[" + name + "]", build_id);
  const auto [known, is_new] = modules_.try_emplace(name);
  if (!is_new || kernel() == nullptr) return known->second;
  // A module is built with its kernel, so the name will do where the bundles have no other kernel.
  const Keys kernels =
      items_where([](const BundleItem& item) { return item.kind == Kind::kernel; });
  const Keys keys = items_where([&](const BundleItem& item) {
    return item.kind == Kind::file && module_name_of(item.name) == name;
  });
  if (keys.size() == 1 && kernels.size() == 1 &&
      kernels.begin()->second->name == kernel()->item().name) {
    known->second = by_id(Kind::file, "[" + name + "]", keys.begin()->first);
  }
  return known->second;
}

}  // namespace pack
