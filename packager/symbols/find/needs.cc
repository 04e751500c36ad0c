#include "symbols/find/needs.h"

#include <algorithm>
#include <set>

#include "base/parallel.h"
#include "formats/kernel/modules.h"
#include "symbols/find/running_kernel.h"

namespace pack::symbols {
namespace {

using What = SymbolNeed::What;
using Kind = BundleItem::Kind;

struct Hits {
  std::set<size_t> files;
  std::set<const AddressSpace*> whole_spaces;
  std::set<const RecordedKernel*> kernels;
  std::set<std::pair<const RecordedKernel*, const RecordedKernel::Part*>> modules;

  void take(const Recording& recording, const Sample& sample) {
    const AddressSpace* space = recording.timeline.address_space(sample.pid, sample.time);
    if (space != nullptr && !sample.stack.empty()) whole_spaces.insert(space);
    const auto visit = [&](Domain domain, uint64_t address, bool /*is_first*/) {
      if (domain == Domain::kernel) take_kernel(recording.kernel, address);
      if (domain == Domain::guest_kernel) take_kernel(recording.guest_kernel, address);
      if (domain != Domain::user || space == nullptr) return;
      if (const Mapping* mapping = space->find(address, sample.time)) files.insert(mapping->file);
    };
    visit(sample.domain, sample.address, true);
    sample.for_each_caller(visit);
    for (size_t at = 0; at < sample.branches.size(); at += 24) {
      visit(Domain::user, load_le<uint64_t>(sample.branches, at), false);
    }
  }

  void take_kernel(const RecordedKernel& kernel, uint64_t address) {
    kernels.insert(&kernel);
    for (const RecordedKernel::Part& module : kernel.modules) {
      if (address >= module.start && address < module.end) modules.emplace(&kernel, &module);
    }
  }

  void take_whole_spaces() {
    std::set<const AddressSpace*> taken;
    for (const AddressSpace* space : whole_spaces) {
      for (; space != nullptr && taken.insert(space).second; space = space->parent()) {
        files.insert(space->files().begin(), space->files().end());
      }
    }
  }
};

bool is_module(const BundleItem& item, const SymbolNeed& need) {
  if (module_name_of(item.name) != need.name) return false;
  const std::optional<ElfFile> file = ElfFile::open(item.elf);
  const std::optional<ModuleInfo> info = file ? ModuleInfo::read(*file) : std::nullopt;
  return info && (need.kernel_release.empty() || info->release == need.kernel_release);
}

Strings keys_with_id(const std::string& id, const Bundle& bundle) {
  constexpr size_t kLongestRecorded = 40;
  Strings keys = id.size() == kLongestRecorded ? bundle.keys_starting(id) : Strings{id};
  std::erase_if(keys, [&](const std::string& key) { return bundle.find(key) == nullptr; });
  return keys;
}

Strings keys_with_checksum(const SymbolNeed& need, const Bundle& bundle) {
  Strings keys = bundle.keys_starting("sha256-");
  std::erase_if(keys, [&](const std::string& key) { return bundle.find(key) == nullptr; });
  // It is most likely the one at that path, but the guest may have made a copy.
  std::ranges::stable_partition(
      keys, [&](const std::string& key) { return has(bundle.find(key)->paths, need.name); });
  const auto found = std::ranges::find_if(keys, [&](const std::string& key) {
    const std::optional<ElfFile> file = ElfFile::open(bundle.find(key)->elf);
    return file && code_checksum(*file) == need.code_checksum;
  });
  return found != keys.end() ? Strings{*found} : Strings();
}

bool could_be(const std::string& key, const BundleItem& item, const SymbolNeed& need) {
  switch (need.what) {
    case What::file:
      return has(item.paths, need.name);
    case What::module:
      return is_module(item, need);
    case What::guest_kernel:
      return !item.kallsyms.empty() && key != need.kernel_id;
    default:
      if (item.kind != Kind::kernel) return false;
      // A recording that is cut short has lost both.
      return need.kernel_id.empty()
                 ? need.kernel_release.empty() || item.name == need.kernel_release
                 : key == need.kernel_id;
  }
}

}  // namespace

Kind SymbolNeed::kind() const {
  if (what == What::kernel || what == What::guest_kernel) return Kind::kernel;
  return what == What::vdso ? Kind::vdso : Kind::file;
}

std::string SymbolNeed::str() const {
  if (what == What::module) return "module " + name;
  if (what == What::guest_kernel) return "the guest's kernel";
  return what == What::kernel ? "kernel " + name : name;
}

SymbolNeed file_need(const Recording& recording, const RecordedFile& file, bool use_host) {
  SymbolNeed need{
      .name = file.path, .build_id = file.build_id, .code_checksum = file.code_checksum};
  if (need.is_identified() || !use_host || !is_unchanged_on_this_host(recording, file)) return need;
  if (const std::optional<ElfFile> copy = ElfFile::open(read_file(file.path))) {
    need.build_id = copy->build_id();
    if (need.build_id.empty()) need.code_checksum = code_checksum(*copy);
  }
  return need;
}

SymbolNeed vdso_need(const Recording& recording, const RecordedFile& vdso) {
  SymbolNeed need{What::vdso, vdso.path, vdso.build_id, recording.kernel.build_id,
                  recording.kernel.release};
  if (need.build_id.empty() && need.kernel_id.empty() && is_of_this_boot(recording)) {
    need.kernel_id = running_build_id();
  }
  return need;
}

std::string certain_id(const SymbolNeed& need) {
  const bool is_this_host_s = need.build_id.empty() && need.what == What::vdso &&
                              !need.kernel_id.empty() && need.kernel_id == running_build_id();
  return is_this_host_s ? running_vdso_id() : need.build_id;
}

std::vector<SymbolNeed> needs_of(const Recording& recording) {
  std::vector<Hits> hits(jobs());
  recording.for_each_sample(hits.size(), [&](size_t worker, const Sample& sample) {
    hits[worker].take(recording, sample);
  });
  const RecordedKernel& host = recording.kernel;
  std::set<SymbolNeed> needs;
  for (Hits& some : hits) {
    some.take_whole_spaces();
    for (const size_t index : some.files) {
      const RecordedFile& file = recording.files[index];
      if (file.path == "[vdso]") {
        needs.insert(vdso_need(recording, file));
      } else if (!file.anonymous_in && file.path.starts_with('/')) {
        needs.insert(file_need(recording, file, true));
      }
    }
    for (const RecordedKernel* kernel : some.kernels) {
      needs.insert({kernel == &host ? What::kernel : What::guest_kernel, kernel->release,
                    kernel->build_id, host.build_id, host.release});
    }
    // Where the code of these lay depends on the time, and they are few.
    for (const ModuleLoad& module : host.module_history.value_or(std::vector<ModuleLoad>())) {
      if (module.loaded == Moment() || !some.kernels.contains(&host)) continue;
      needs.insert({What::module, module.name, module.build_id, host.build_id, host.release});
    }
    for (const auto& [kernel, module] : some.modules) {
      needs.insert(
          {What::module, module->name, module->build_id, kernel->build_id, kernel->release});
    }
  }
  return {needs.begin(), needs.end()};
}

Strings keys_for(const SymbolNeed& need, const Bundle& bundle) {
  if (!need.build_id.empty()) return keys_with_id(need.build_id, bundle);
  if (need.code_checksum) return keys_with_checksum(need, bundle);
  Strings keys;
  for (const auto& [key, item] : bundle.items()) {
    if (!could_be(key, item, need)) continue;
    if (need.what != What::vdso) {
      keys.push_back(key);
    } else if (bundle.find(item.vdso) != nullptr) {
      add_once(keys, item.vdso);
    }
  }
  // A guest may well run its host's kernel.
  if (keys.empty() && need.what == What::guest_kernel && bundle.find(need.kernel_id) != nullptr) {
    keys.push_back(need.kernel_id);
  }
  return keys;
}

}  // namespace pack::symbols
