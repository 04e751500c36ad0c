#include "profile/model/symbol_finder.h"

#include "base/log.h"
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

}  // namespace

SymbolFinder::SymbolFinder(const Recording& recording, std::vector<const symbols::Bundle*> bundles,
                           bool use_host)
    : recording_(recording),
      bundles_(std::move(bundles)),
      use_host_(use_host),
      slots_(recording.files.size()) {}

const symbols::Binary* SymbolFinder::by_id(const symbols::SymbolNeed& need, const std::string& id) {
  const std::scoped_lock lock(mutex_);
  const auto [known, is_new] = binaries_.try_emplace(id);
  if (is_new) {
    std::optional<symbols::BundleItem> best;
    for (const symbols::Bundle* bundle : bundles_) {
      if (const symbols::BundleItem* item = bundle->find(id)) take_best_of(best, *item);
    }
    if (use_host_ && !(best && is_enough(*best, need.what))) {
      const symbols::Holds wanted =
          need.what == What::file ? symbols::Holds::full : symbols::Holds::names;
      if (auto item = symbols::find_on_host(need.kind(), need.name, id, wanted)) {
        take_best_of(best, std::move(*item));
      }
    }
    // A kernel with no names still leads to its vDSO and its modules.
    if (best && (!best->elf.empty() || best->kind == symbols::BundleItem::Kind::kernel)) {
      known->second.emplace(*best);
    }
  }
  return known->second ? &*known->second : nullptr;
}

Strings SymbolFinder::keys_of(const symbols::SymbolNeed& need) const {
  Strings keys;
  for (const symbols::Bundle* bundle : bundles_) {
    for (const std::string& key : symbols::keys_for(need, *bundle)) add_once(keys, key);
  }
  return keys;
}

const symbols::Binary* SymbolFinder::only_match(const symbols::SymbolNeed& need) {
  const Strings keys = need.build_id.empty() ? keys_of(need) : Strings{need.build_id};
  return keys.size() == 1 ? by_id(need, keys[0]) : nullptr;
}

// If a file that has a build id is not the one that the bundle has at its path, nor will others be.
bool SymbolFinder::is_of_other_build() const {
  return std::ranges::any_of(recording_.files, [&](const RecordedFile& file) {
    const Strings keys = file.build_id.empty() ? Strings() : keys_of({What::file, file.path, ""});
    return !keys.empty() && !has(keys, file.build_id);
  });
}

const symbols::Binary* SymbolFinder::by_path(const RecordedFile& file) {
  const symbols::SymbolNeed need{What::file, file.path, ""};
  if (keys_of(need).empty()) return nullptr;
  const symbols::Binary* binary = only_match(need);
  const bool fits = binary != nullptr && !is_of_other_build() &&
                    binary->start_of_mapping(file.mapped_offset, file.mapped_size).has_value();
  warn("matched-by-name", "{} has no build id for {}, {}", recording_.name, file.path,
       fits ? "so it is matched by path\n  its names are right only if the bundle was built with "
              "the image that ran"
       : binary != nullptr
           ? "and the bundle's file at that path is of another build, so it gets no names"
           : "and several builds have that path, so it gets no names");
  return fits ? binary : nullptr;
}

const CodeGuide* SymbolFinder::guide_of(size_t file) {
  Slot& slot = slots_[file];
  std::call_once(slot.sought, [&] {
    const RecordedFile& recorded = recording_.files[file];
    if (recorded.anonymous_in) return;
    const std::scoped_lock lock(mutex_);
    symbols::SymbolNeed need =
        recorded.path == "[vdso]"
            ? symbols::vdso_need(recording_, recorded)
            : symbols::SymbolNeed{What::file, recorded.path, recorded.build_id};
    if (use_host_) need.build_id = symbols::certain_id(need);
    // The vDSO comes with the kernel.
    if (need.what == What::vdso && need.build_id.empty() && kernel() != nullptr) {
      need.build_id = kernel()->item().vdso;
    }
    const symbols::Binary* binary = need.build_id.empty() ? by_path(recorded) : only_match(need);
    if (binary != nullptr && !binary->files().empty()) slot.guide.emplace(*binary);
  });
  return slot.guide ? &*slot.guide : nullptr;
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
      const symbols::Binary* candidate = by_id(need, key);
      return candidate == nullptr ||
             !KallsymsTable(candidate->item().kallsyms).is_same_kernel(booted);
    });
  }
  return kernel_.emplace(keys.size() == 1 ? by_id(need, keys[0]) : nullptr);
}

// A module is built with its kernel, so without a build id its name and that release will do.
const symbols::Binary* SymbolFinder::module(const std::string& name, const std::string& build_id) {
  const std::scoped_lock lock(mutex_);
  const auto [known, is_new] = modules_.try_emplace(name + " " + build_id);
  if (is_new && (!build_id.empty() || kernel() != nullptr)) {
    known->second =
        only_match({What::module, name, build_id, "", kernel() ? kernel()->item().name : ""});
  }
  return known->second;
}

}  // namespace pack::profile
