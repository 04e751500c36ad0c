// Will the modules load?

#include "formats/kernel/modules.h"

#include <elf.h>

#include <algorithm>

#include "base/parallel.h"
#include "formats/archive/decoder.h"
#include "formats/image/hard_links.h"
#include "formats/kernel/module_linking.h"
#include "verify/checks/context.h"

namespace pack::verify {
namespace {

constexpr const char* kOwnKernel = "take the modules from the kernel that will boot";
constexpr std::string_view kSignatureMark = "~Module signature appended~\n";

struct FoundModule {
  ImagePath path;
  // As its file name has it.
  std::string name;
  // Nothing if it is no module.
  std::optional<ModuleInfo> info{};
  std::optional<Arch> arch{};
  bool is_compressed = false;
  bool was_stripped_bare = false;
  bool is_signed = false;
  ModuleLinkage linkage{};
};

// Only damage counts against the module. Any other error, such as a full disk, ends the command.
std::optional<ElfFile> open_compressed(const Bytes& data) {
  const std::optional<Codec> codec = detect_codec(data.view());
  try {
    return codec && codec != Codec::lzo ? ElfFile::open(decompress(*codec, data)) : std::nullopt;
  } catch (const DecodeError&) {
    return std::nullopt;
  }
}

std::vector<FoundModule> read_modules(const Context& context, const std::vector<ImagePath>& paths) {
  std::vector<FoundModule> modules(paths.size());
  parallel_for(modules.size(), [&](size_t i) {
    FoundModule& module = modules[i];
    module.path = paths[i];
    module.name = module_name(module.path).value_or("");
    const auto plain = context.elf_files.find(module.path);
    module.is_compressed = plain == context.elf_files.end();
    const std::optional<ElfFile> elf = module.is_compressed
                                           ? open_compressed(context.tree.find(module.path)->data)
                                           : plain->second;
    if (!elf || !elf->is_relocatable()) return;
    module.info = ModuleInfo::read(*elf);
    module.arch = elf->arch();
    module.linkage = ModuleLinkage::of(*elf);
    const auto needs_linking = [](const ElfSection& section) {
      return section.allocated && section.size > 0 && section.name != ".modinfo" &&
             section.type != SHT_NOTE;
    };
    module.was_stripped_bare =
        !elf->has_symbol_table() && std::ranges::any_of(elf->sections(), needs_linking);
    module.is_signed = elf->data().view().ends_with(kSignatureMark);
  });
  return modules;
}

// The release that the folder /lib/modules/RELEASE promises; empty in other layouts.
std::string release_of_folder(const ImagePath& path) {
  const size_t at = path.str().find("/lib/modules/");
  if (at == std::string::npos) return "";
  const std::vector<std::string_view> below =
      split(std::string_view(path.str()).substr(at + 13), '/');
  return below.size() > 1 && contains(below[0], ".") ? std::string(below[0]) : "";
}

class ModuleJudge {
 public:
  ModuleJudge(const Context& context, Findings& findings)
      : context_(context),
        findings_(findings),
        running_(context.subject.kernel != nullptr ? context.subject.kernel->release : "") {}

  CheckResult judge() {
    const bool is_openhcl = context_.subject.init == kOpenhclInit;
    // OpenHCL's init loads every regular file there, whatever its name, in just this order.
    std::vector<ImagePath> loaded_by_init;
    if (const Walk top = context_.tree.walk("/lib/modules"); is_openhcl && top.found()) {
      loaded_by_init = context_.tree.files_under(top.path);
    }
    const std::set<ImagePath> taken(loaded_by_init.begin(), loaded_by_init.end());
    std::vector<ImagePath> others;
    for (const auto& [path, entry] : context_.tree) {
      if (!entry.is_file() || !module_name(path) || taken.contains(path)) continue;
      // A root filesystem often has those of other kernels, which nothing will load.
      const std::string folder = release_of_folder(path);
      if (context_.subject.is_initrd || running_.empty() || folder.empty() || folder == running_) {
        others.push_back(path);
      }
    }
    if (!is_openhcl) judge_module_index(context_, others, findings_);
    if (loaded_by_init.empty() && others.empty() && findings_.empty())
      return not_applicable("there are no modules");

    // OpenHCL starts whatever becomes of the modules that its init does not load.
    const Status gravity = is_openhcl ? Status::warn : Status::fail;
    if (context_.kernel_option("MODULES") == Support::no) {
      findings_.add(loaded_by_init.empty() ? gravity : Status::fail,
                    "the image has modules, but the kernel cannot load any",
                    "set CONFIG_MODULES=y, or leave them out");
    }
    const std::vector<FoundModule> ordered = read_modules(context_, loaded_by_init);
    const std::vector<FoundModule> probed = read_modules(context_, others);
    learn_symbols(ordered.empty() ? probed : ordered);
    judge_in_order(ordered);
    judge_for_modprobe(probed, gravity);
    if (running_.empty()) findings_.leave_open("no kernel is known to compare with");
    Strings releases;
    for (const auto& [release, name] : present_) add_once(releases, release);
    return findings_.or_pass(
        fmt::format("{} for {}, with all dependencies{}",
                    count_of(loaded_by_init.size() + others.size(), "module"), join(releases, ", "),
                    loaded_by_init.empty() ? "" : ", in an order that OpenHCL's init can load"));
  }

 private:
  void learn_symbols(const std::vector<FoundModule>& modules) {
    const Kernel* kernel = context_.subject.kernel;
    if (kernel != nullptr && kernel->image) {
      features_ = kernel_features(*kernel->image);
      exports_ = kernel_exports(*kernel->image);
    }
    knows_all_exports_ = !exports_.empty();
    // Where the kernel's own versions are not known, that of most modules is taken for it.
    std::map<std::pair<std::string_view, uint32_t>, size_t> votes;
    for (const FoundModule& module : modules) {
      if (!module.info || module.info->release != running_) continue;
      names_.insert({module.name, module.info->name});
      exports_.insert(module.linkage.exports.begin(), module.linkage.exports.end());
      for (const auto& [name, checksum] : module.linkage.imports) {
        if (checksum && !knows_all_exports_) ++votes[{name, *checksum}];
      }
    }
    std::vector<std::pair<std::pair<std::string_view, uint32_t>, size_t>> ranked(votes.begin(),
                                                                                 votes.end());
    std::ranges::stable_sort(ranked, std::greater(), [](const auto& vote) { return vote.second; });
    for (const auto& [symbol, count] : ranked) exports_.emplace(symbol.first, symbol.second);
  }

  // The kernel wants the very words of its own vermagic.
  std::optional<Fault> other_config(const ModuleInfo& info) const {
    const auto fault = [&](const std::string& kernel) {
      return Fault{
          fmt::format(" is for another config of this kernel: it says `{}`, and the kernel {}",
                      info.features, kernel),
          kOwnKernel};
    };
    if (features_)
      return *features_ == info.features ? std::nullopt
                                         : std::optional(fault("`" + *features_ + "`"));
    for (const auto& [word, option] : {std::pair("SMP", "SMP"),
                                       {"mod_unload", "MODULE_UNLOAD"},
                                       {"modversions", "MODVERSIONS"},
                                       {"preempt", "PREEMPT_BUILD"}}) {
      // An option that the config does not mention may be one that this version lacks.
      const auto* setting = context_.kernel_config ? context_.kernel_config->find(option) : nullptr;
      if (setting != nullptr && (setting->value == "y") != contains(info.features, word)) {
        return fault("has " + config_line(option, setting->value));
      }
    }
    return std::nullopt;
  }

  std::optional<Fault> other_symbols(const FoundModule& module) const {
    Strings changed;
    Strings unknown;
    for (const auto& [name, checksum] : module.linkage.imports) {
      const auto offered = exports_.find(name);
      if (offered == exports_.end()) unknown.push_back(name);
      if (offered != exports_.end() && checksum && offered->second && checksum != offered->second)
        changed.push_back(name);
    }
    if (!changed.empty())
      return Fault{" was built for other versions of the symbols " + join_some(changed, 3),
                   kOwnKernel};
    // A dependency that is missing is told of by its name.
    const auto is_there = [&](const std::string& name) { return names_.contains(name); };
    if (!knows_all_exports_ || unknown.empty() ||
        !std::ranges::all_of(module.info->depends, is_there))
      return std::nullopt;
    return Fault{
        " needs symbols that neither the kernel nor a module has: " + join_some(unknown, 3),
        kOwnKernel};
  }

  bool wants_signatures() const {
    const auto is_on = [&](const char* option) {
      return context_.kernel_option(option) == Support::yes;
    };
    return is_on("MODULE_SIG_FORCE") || is_on("LOCK_DOWN_KERNEL_FORCE_INTEGRITY") ||
           is_on("LOCK_DOWN_KERNEL_FORCE_CONFIDENTIALITY") ||
           (is_on("MODULE_SIG") && context_.boots_with("module.sig_enforce")) ||
           (is_on("SECURITY_LOCKDOWN_LSM") && context_.boots_with("lockdown"));
  }

  // The fault's cause continues the module's path.
  void report(Status gravity, const std::string& lead, const ImagePath& path, const Fault& fault) {
    if (!seen_.is_new(*context_.tree.find(path), fault.cause)) return;
    findings_.about(path).add(gravity, lead + context_.shown(path) + fault.cause, fault.cure);
  }

  // Why a kernel of that release refuses it. The release is empty if it is not known.
  std::optional<Fault> refusal(const FoundModule& module, const std::string& release) const {
    if (!release.empty() && module.info->release != release) {
      return Fault{fmt::format(" is for kernel {}, not {}", module.info->release, release),
                   kOwnKernel};
    }
    if (context_.arch && module.arch != context_.arch) {
      return Fault{" is for another architecture", kOwnKernel};
    }
    if (module.was_stripped_bare) {
      return Fault{" has no symbol table, which the kernel needs to load it",
                   "strip modules with --strip-debug or --strip-unneeded only"};
    }
    if (!module.is_signed && wants_signatures()) {
      return Fault{" is not signed, and this kernel loads only signed modules",
                   "sign it, and do not strip it afterwards"};
    }
    const std::optional<Fault> fault = other_config(*module.info);
    return fault ? fault : other_symbols(module);
  }

  // OpenHCL's init hands each file to the kernel as it is, and panics at the first refusal.
  void judge_in_order(const std::vector<FoundModule>& modules) {
    const auto name_of = [](const FoundModule& module) {
      return module.info && !module.info->name.empty() ? module.info->name : module.name;
    };
    std::map<std::string, ImagePath> loaded;
    // With no kernel to compare with, they must at least be for one and the same.
    std::string release = running_;
    for (const FoundModule& module : modules) {
      const auto panic = [&](const Fault& fault) {
        report(Status::fail, "OpenHCL's init will panic: ", module.path, fault);
      };
      if (!module.info) {
        panic({" is not a kernel module, or is damaged",
               "that init loads every file under /lib/modules, so keep only modules there; "
               "`kernel.module-layout: ordered` writes no index"});
        continue;
      }
      if (release.empty()) release = module.info->release;
      present_.emplace(module.info->release, name_of(module));
      if (module.is_compressed) panic({" is compressed", "put it there decompressed"});
      if (!is_utf8(module.path.name())) panic({" has a name that is not UTF-8", "rename it"});
      if (const auto fault = refusal(module, release)) panic(*fault);
      for (const std::string& dependency : module.info->depends) {
        if (loaded.contains(dependency)) continue;
        const auto later = std::ranges::find(modules, dependency, name_of);
        panic(later == modules.end()
                  ? Fault{fmt::format(" needs the module {}, which is not under /lib/modules",
                                      dependency),
                          "add it to the rootfs list, under a path that sorts earlier"}
                  : Fault{fmt::format(" needs {}, which is loaded after it", later->path.str()),
                          "they are loaded in the order of their paths: move that one forward"});
      }
      const auto [first, is_new] = loaded.emplace(name_of(module), module.path);
      if (!is_new && !first->first.empty()) {
        panic({fmt::format(" is the module {} again, after {}", first->first, first->second.str()),
               "the kernel loads a module only once: remove one of them"});
      }
    }
  }

  void judge_for_modprobe(const std::vector<FoundModule>& modules, Status gravity) {
    for (const FoundModule& module : modules) {
      if (module.info) present_.emplace(module.info->release, module.name);
    }
    for (const FoundModule& module : modules) {
      const auto object = [&](const Fault& fault) { report(gravity, "", module.path, fault); };
      if (!module.info) {
        object({" is not a kernel module, or is damaged", "copy it again"});
        continue;
      }
      const std::string& release = module.info->release;
      const std::string folder = release_of_folder(module.path);
      if (const auto fault = refusal(module, running_.empty() ? folder : running_)) {
        object(*fault);
      } else if (!folder.empty() && folder != release) {
        object({fmt::format(" is for kernel {}, but lies under {}", release, folder),
                "modprobe looks under /lib/modules/" + release});
      }
      for (const std::string& dependency : module.info->depends) {
        if (present_.contains({release, dependency})) continue;
        object({fmt::format(" needs the module {}, which is not in the image", dependency),
                "add it; `kernel.modules` brings dependencies by itself"});
      }
    }
  }

  const Context& context_;
  Findings& findings_;
  std::string running_;
  // The release and name of each module.
  std::set<std::pair<std::string, std::string>> present_;
  SeenFiles seen_;
  // Of the kernel that will run, and of the modules for it.
  std::optional<std::string> features_;
  VersionedSymbols exports_;
  bool knows_all_exports_ = false;
  std::set<std::string> names_;
};

}  // namespace

CheckResult check_modules(Context& context, Findings& findings) {
  return ModuleJudge(context, findings).judge();
}

}  // namespace pack::verify
