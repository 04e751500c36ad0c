#include "profile/model/symbol_finder.h"

#include "base/log.h"
#include "formats/kernel/modules.h"
#include "symbols/bundle/replaced.h"
#include "symbols/find/host_files.h"

namespace pack::profile {
namespace {

using What = symbols::SymbolNeed::What;

// Of two copies of one build, one may have the code and the other the symbols.
void take_best_of(std::optional<symbols::BundleItem>& best, symbols::BundleItem other) {
  if (!other.damage.empty()) warn("damaged-bundle", "{}: {}", other.name, other.damage);
  if (!best) {
    best = std::move(other);
    return;
  }
  if (other.holds > best->holds) std::swap(*best, other);
  if (best->vdso.empty()) best->vdso = other.vdso;
  std::vector<ElfFile> files = best->files();
  if (const std::optional<ElfFile> file = ElfFile::open(other.elf)) files.push_back(*file);
  symbols::take_best_files(*best, files);
}

bool is_enough(const symbols::BundleItem& item, What what) {
  const bool is_unwound = what == What::file || what == What::vdso;
  return (what == What::vdso || item.holds >= symbols::Holds::names) &&
         (!is_unwound || item.has_code());
}

Fault other_build_at(const std::string& path) {
  return {fmt::format("the bundle's {} is of another build", path),
          "pass the bundle of the image that ran"};
}

Fault other_layout(const std::string& path) {
  return {fmt::format("the copy of {} is laid out otherwise than the one that ran", path),
          "pass a bundle that has the very file"};
}

Fault lack_of_evidence(const std::string& path) {
  return {fmt::format("nothing shows that the bundle's {} is the one that ran", path),
          "if it is, pass --by-path; pack-record would have kept the evidence"};
}

}  // namespace

SymbolFinder::SymbolFinder(const Recording& recording, Options options)
    : recording_(recording), options_(std::move(options)), slots_(recording.files.size()) {}

const symbols::Binary* SymbolFinder::by_key(const symbols::SymbolNeed& need,
                                            const std::string& key) {
  const std::scoped_lock lock(mutex_);
  const auto [known, is_new] = binaries_.try_emplace(key);
  if (!is_new) return known->second ? &*known->second : nullptr;
  std::optional<symbols::BundleItem> best;
  for (const symbols::Bundle* bundle : options_.bundles) {
    if (const symbols::BundleItem* item = bundle->find(key)) take_best_of(best, *item);
  }
  std::vector<fs::path> former_homes(options_.use_host ? 1 : 0);
  for (const symbols::Bundle* bundle : options_.bundles) {
    if (!options_.use_host && !bundle->path().empty()) former_homes.push_back(bundle->path());
  }
  for (const fs::path& home : former_homes) {
    if (best && is_enough(*best, need.what)) break;
    if (auto item = symbols::find_replaced(key, home)) take_best_of(best, std::move(*item));
  }
  if (options_.use_host && !(best && is_enough(*best, need.what))) {
    const symbols::Holds wanted =
        need.what == What::file ? symbols::Holds::full : symbols::Holds::names;
    if (need.code_checksum) {
      const auto own = symbols::find_on_host(need.name, *need.code_checksum, wanted);
      if (own) take_best_of(best, own->item);
    } else if (auto item = symbols::find_on_host(need.kind(), need.name, key, wanted)) {
      take_best_of(best, std::move(*item));
    }
  }
  // A kernel with no names still leads to its vDSO and its modules.
  if (!best || (best->elf.empty() && best->kind != symbols::BundleItem::Kind::kernel))
    return nullptr;
  const std::optional<ElfFile> dwarf = best->symbol_file();
  const auto link = dwarf ? dwarf->debugaltlink() : std::nullopt;
  for (const symbols::Bundle* bundle : options_.bundles) {
    const auto* shared = link && best->alternate.empty() ? bundle->find(link->second) : nullptr;
    if (shared != nullptr) best->alternate = shared->elf;
  }
  return &known->second.emplace(*best);
}

Strings SymbolFinder::keys_of(const symbols::SymbolNeed& need) const {
  Strings keys;
  for (const symbols::Bundle* bundle : options_.bundles) {
    for (const std::string& key : symbols::keys_for(need, *bundle)) add_once(keys, key);
  }
  return keys;
}

const symbols::Binary* SymbolFinder::only_match(const symbols::SymbolNeed& need) {
  Strings keys = keys_of(need);
  if (keys.empty() && !need.build_id.empty()) keys = {need.build_id};
  return keys.size() == 1 ? by_key(need, keys[0]) : nullptr;
}

const symbols::Binary* SymbolFinder::by_checksum(const symbols::SymbolNeed& need) {
  const Strings keys = keys_of(need);
  return by_key(need, keys.empty() ? symbols::checksum_key(*need.code_checksum) : keys[0]);
}

// If a file that has a build id is not the one that the bundle has at its path, nor will others be.
bool SymbolFinder::is_of_other_build() {
  const auto differs = [&](const RecordedFile& file) {
    const Strings keys = file.build_id.empty() ? Strings() : keys_of({What::file, file.path, ""});
    return !keys.empty() && std::ranges::none_of(keys, [&](const std::string& key) {
      return key.starts_with(file.build_id);
    });
  };
  if (!is_of_other_build_) is_of_other_build_ = std::ranges::any_of(recording_.files, differs);
  return *is_of_other_build_;
}

const symbols::Binary* SymbolFinder::by_path(const RecordedFile& file, Slot& slot) {
  const Strings keys = keys_of(slot.need);
  if (keys.empty()) return nullptr;
  if (keys.size() > 1) {
    slot.lack = {
        fmt::format("the recording has no build id for {}, and several builds have that path",
                    file.path),
        "pass only the bundle of the image that ran, and --by-path"};
    return nullptr;
  }
  const symbols::Binary* binary = by_key(slot.need, keys[0]);
  if (binary == nullptr || !binary->start_of_mapping(file.mapped_offset, file.mapped_size)) {
    slot.lack = other_build_at(file.path);
    return nullptr;
  }
  if (options_.by_path) return binary;
  slot.lack = lack_of_evidence(file.path);
  const bool only_calls = recording_.has_id_table && !file.was_replaced &&
                          symbols::is_build_id(keys[0]) && binary->code() != nullptr;
  if (!only_calls || is_of_other_build()) return nullptr;
  slot.trial = Trial();
  return binary;
}

// Two builds can be given one id. A mapping may be in several pieces, and patchelf adds a page or
// two.
bool SymbolFinder::has_other_size(const symbols::Binary& binary, const RecordedFile& file) const {
  if (binary.code() == nullptr || !file.path.starts_with('/') ||
      binary.start_of_mapping(file.mapped_offset, file.mapped_size))
    return false;
  const std::vector<ElfSegment>& segments = binary.code()->segments();
  const auto segment = std::ranges::find_if(segments, [&](const ElfSegment& one) {
    return one.executable && one.offset - file.mapped_offset < 4 * kKiB;
  });
  if (segment == segments.end()) return false;
  return std::ranges::none_of(recording_.files, [&](const RecordedFile& piece) {
    const auto ends_with_it = [&](uint64_t page) {
      return piece.mapped_offset + piece.mapped_size -
                 align_up(segment->offset + segment->size, page) + 8 * kKiB <=
             16 * kKiB;
    };
    return piece.path == file.path &&
           (ends_with_it(4 * kKiB) || ends_with_it(16 * kKiB) || ends_with_it(64 * kKiB));
  });
}

const CodeGuide* SymbolFinder::guide_of(size_t file) {
  Slot& slot = slots_[file];
  std::call_once(slot.sought, [&] {
    const RecordedFile& recorded = recording_.files[file];
    if (recorded.anonymous_in) return;
    const std::scoped_lock lock(mutex_);
    symbols::SymbolNeed& need = slot.need;
    need = recorded.path == "[vdso]" ? symbols::vdso_need(recording_, recorded)
                                     : symbols::file_need(recording_, recorded, options_.use_host);
    if (options_.use_host) need.build_id = symbols::certain_id(need);
    // The vDSO comes with the kernel.
    if (need.what == What::vdso && need.build_id.empty() && kernel() != nullptr) {
      need.build_id = kernel()->item().vdso;
    }
    const symbols::Binary* binary = !need.build_id.empty()    ? only_match(need)
                                    : need.code_checksum      ? by_checksum(need)
                                    : need.what == What::file ? by_path(recorded, slot)
                                                              : nullptr;
    if (binary == nullptr || binary->files().empty()) return;
    if (has_other_size(*binary, recorded)) {
      slot.lack = other_layout(recorded.path);
    } else {
      slot.guide.emplace(*binary);
    }
  });
  return slot.guide ? &*slot.guide : nullptr;
}

void SymbolFinder::refute(size_t file) {
  const std::scoped_lock lock(mutex_);
  if (std::optional<Trial>& trial = slots_[file].trial) trial->is_refuted = true;
}

void SymbolFinder::weigh(const Site& site) {
  if (site.file == Site::kNoFile || !site.is_return) return;
  if (std::optional<Trial>& trial = slots_[site.file].trial) {
    trial->returns.insert(site.facts.address);
    trial->is_refuted = trial->is_refuted || !site.facts.can_be_returned_to;
  }
}

bool SymbolFinder::end_trials() {
  // About one address in fifteen follows a call by chance.
  constexpr size_t kFewestReturns = 2;
  bool has_failed = false;
  for (Slot& slot : slots_) {
    const std::optional<Trial> trial = std::exchange(slot.trial, std::nullopt);
    if (!trial || (!trial->is_refuted && trial->returns.size() >= kFewestReturns)) continue;
    if (trial->is_refuted) slot.lack = other_build_at(slot.need.name);
    slot.guide.reset();
    has_failed = true;
  }
  return has_failed;
}

std::string SymbolFinder::identity_of(size_t file) const {
  const std::string& id = slots_[file].need.build_id;
  return id.empty() ? "no build id" : "build id " + id;
}

Fault SymbolFinder::lack_of(size_t file) const {
  const Slot& slot = slots_[file];
  const std::string& path = recording_.files[file].path;
  if (slot.guide && slot.guide->binary().code() == nullptr) {
    return {fmt::format("only a debug file for {}, which does not say where its code lay", path),
            "add the file itself with `pack symbols add`"};
  }
  if (slot.guide) return other_layout(path);
  if (recording_.files[file].was_replaced && !slot.need.is_identified()) {
    return {
        fmt::format("{} was not one file all the time, or for all processes", path),
        "give each build a path of its own; if there is only one, pass its bundle and --by-path"};
  }
  if (slot.lack) return *slot.lack;
  const std::string cause = fmt::format("no symbols for {} ({})", path, identity_of(file));
  if (slot.need.is_identified()) {
    return {cause, "add it with `pack symbols add`, or pass the bundle that has it"};
  }
  if (slot.need.what == What::vdso) {
    return {cause,
            "add the kernel's image with `pack symbols add`, or record with --no-buildid-mmap"};
  }
  if (!path.starts_with('/')) return {cause, ""};
  return {cause,
          fmt::format("add it with `pack symbols add BUNDLE FILE --path {}`, and pass "
                      "--by-path; or record with pack-record",
                      path.find_first_of(" ()") == std::string::npos ? path : "'" + path + "'")};
}

const symbols::Binary* SymbolFinder::kernel() {
  const std::scoped_lock lock(mutex_);
  if (kernel_) return *kernel_;
  const RecordedKernel& recorded = recording_.kernel;
  kernel_ = only_match({What::kernel, recorded.release, recorded.build_id, "", recorded.release});
  if (*kernel_ == nullptr || !recorded.build_id.empty()) return *kernel_;
  // Its modules and its vDSO are matched through it, so one of another size must go now.
  const bool must_fit = recorded.reference_address != 0 || recorded.release.empty();
  if (must_fit && !symbols::KernelNames(recorded, false, *kernel_, {}, nullptr, {}).has_names()) {
    return kernel_.emplace(nullptr);
  }
  warn("matched-by-name", "{} has no build id for the kernel, so it is taken to be the bundle's {}",
       recording_.name, (*kernel_)->item().name);
  return *kernel_;
}

const symbols::Binary* SymbolFinder::guest_kernel(const symbols::BootFiles& boot) {
  const symbols::SymbolNeed need{What::guest_kernel, "", ""};
  Strings keys = keys_of(need);
  if (keys.size() > 1) {
    const KallsymsTable booted(boot.kallsyms);
    std::erase_if(keys, [&](const std::string& key) {
      const symbols::Binary* candidate = by_key(need, key);
      return candidate == nullptr ||
             !KallsymsTable(candidate->item().kallsyms).is_same_kernel(booted);
    });
  }
  return kernel_.emplace(keys.size() == 1 ? by_key(need, keys[0]) : nullptr);
}

// A module is built with its kernel, so without a build id its name and that release will do.
const symbols::Binary* SymbolFinder::module(const std::string& name, const std::string& build_id) {
  const std::scoped_lock lock(mutex_);
  const auto [known, is_new] = modules_.try_emplace(name + " " + build_id);
  if (!is_new) return known->second;
  const auto find = [&](const std::string& id) {
    const symbols::Binary* found =
        only_match({What::module, name, id, "", kernel() ? kernel()->item().name : ""});
    return found != nullptr && !found->files().empty() ? found : nullptr;
  };
  const symbols::Binary* found = build_id.empty() ? nullptr : find(build_id);
  // Some releases of perf give a module the id of another.
  const std::string own_name =
      found != nullptr ? ModuleInfo::read(found->files().back()).value_or(ModuleInfo()).name : "";
  if (build_id.empty() || (!own_name.empty() && own_name != name)) {
    found = kernel() != nullptr ? find("") : nullptr;
  }
  return known->second = found;
}

}  // namespace pack::profile
