// Will the stacks be whole, and will their names be right?

#include "checks/context.h"
#include "elf/unwind_tables.h"

namespace pack {
namespace {

constexpr const char* kSameBuild = "use the image and the bundle of one build";
// Neither perf nor the kernel records a longer one.
constexpr size_t kLongestBuildId = size_t{2} * 20;

const std::vector<DebuginfoIndex::File>& indexed_files(const Context& context) {
  static const std::vector<DebuginfoIndex::File> none;
  return context.index ? context.index->files : none;
}

void judge_unwinding(Context& context, const ImagePath& path, const ElfFile& file,
                     Findings& findings) {
  const Bundle* bundle = context.subject.bundle;
  const BundleItem* item = bundle != nullptr ? bundle->find(bundle_key(file)) : nullptr;
  const ElfFile whole = ElfFile::open(item != nullptr ? item->elf : Bytes()).value_or(file);
  const std::string shown = path.str() + context.placed_by(path);
  for (const std::string& obstacle : unwinding_obstacles(file, whole)) {
    const size_t cut = obstacle.find(": ");
    findings.warn(shown + " " + obstacle.substr(0, cut), obstacle.substr(cut + 2));
  }
  if (file.build_id().empty() || file.build_id().size() > kLongestBuildId) {
    findings.warn(shown + " has no build id that perf can use, so perf cannot find its symbols",
                  "link it with -Wl,--build-id");
  } else if (item != nullptr && item->holds < Holds::names && file.is_program() &&
             context.subject.perf == PerfExpectation::present) {
    findings.warn(
        shown + " is stripped and no debug file was found, so its frames will have no names",
        "give the unstripped program, or its debug file with `debug:`");
  }
}

}  // namespace

CheckResult check_unwind(Context& context) {
  std::set<std::string> tools;
  for (const ImagePath& path : context.subject.tool_files) tools.insert(path.str());
  for (const DebuginfoIndex::File& file : indexed_files(context)) {
    if (file.is_tool) tools.insert(file.path);
  }
  Findings findings;
  size_t count = 0;
  for (const auto& [path, file] : context.elf_files) {
    if (!file.is_loadable() || file.is_truncated() || tools.contains(path.str()) ||
        is_firmware_or_debug_data(path)) {
      continue;
    }
    // A library that is only a name for another has no code to unwind.
    const ElfSection* text = file.section(".text");
    if (!file.is_program() && (text == nullptr || text->size < 1024) &&
        !file.has_eh_frame_header()) {
      continue;
    }
    ++count;
    judge_unwinding(context, path, file, findings);
  }
  return findings.or_pass(count_of(count, "program or library has", "programs and libraries have") +
                          " unwind tables and a build id");
}

CheckResult check_index(Context& context) {
  Findings findings;
  if (!context.index_error.empty()) findings.fail(context.index_error, "build the image again");
  if (!context.index) {
    return findings.empty() ? skipped("the image has no debuginfo index") : findings.or_pass("");
  }
  const char* const cure =
      "the image was changed after it was built: add such files through the manifest";
  std::set<ImagePath> listed;
  for (const DebuginfoIndex::File& file : context.index->files) {
    const Walk at = context.tree.walk(file.path);
    const auto elf = at.found() ? context.elf_files.find(at.path) : context.elf_files.end();
    listed.insert(at.path);
    if (elf == context.elf_files.end()) {
      findings.fail(fmt::format("the index lists {}, which is no ELF file of the image", file.path),
                    cure);
    } else if (elf->second.build_id() != file.build_id || bundle_key(elf->second) != file.key) {
      findings.fail(
          fmt::format("{} has build id {}, but the index says {}", file.path,
                      bundle_key(elf->second), file.build_id.empty() ? file.key : file.build_id),
          cure);
    }
  }
  for (const auto& [path, file] : context.elf_files) {
    if (!listed.contains(path) && !file.is_truncated()) {
      findings.fail(path.str() + " is not in the index", cure);
    }
  }
  return findings.or_pass(
      fmt::format("the index lists all {} by build id", count_of(listed.size(), "ELF file")));
}

CheckResult check_bundle(Context& context) {
  const Bundle* bundle = context.subject.bundle;
  if (bundle == nullptr) return skipped("no bundle is known: --symbols");
  std::map<std::string, std::string> promised;
  for (const DebuginfoIndex::File& file : indexed_files(context)) promised[file.key] = file.holds;

  Findings findings;
  for (const auto& [path, file] : context.elf_files) {
    if (file.is_truncated()) continue;
    const std::string key = bundle_key(file);
    const BundleItem* item = bundle->find(key);
    const std::optional<ElfFile> copy = ElfFile::open(item != nullptr ? item->elf : Bytes());
    if (item != nullptr && !item->damage.empty()) {
      findings.fail(
          fmt::format("what the bundle holds for {} is damaged: {}", path.str(), item->damage),
          kSameBuild);
    } else if (item == nullptr || item->elf.empty()) {
      findings.fail(fmt::format("the bundle has nothing for {}, build id {}", path.str(), key),
                    kSameBuild);
    } else if (!copy || (file.is_loadable() && copy->code() != file.code())) {
      findings.fail(fmt::format("what the bundle holds for {} lacks its code, or is another file",
                                path.str()),
                    kSameBuild);
    } else if ((promised[key] == "full" && item->holds < Holds::full) ||
               (promised[key] == "names" && item->holds < Holds::names)) {
      findings.fail(fmt::format("the index promises `{}` for {}, but the bundle holds `{}`",
                                promised[key], path.str(), to_string(item->holds)),
                    kSameBuild);
    }
  }
  return findings.or_pass(
      fmt::format("the bundle holds all {}", count_of(context.elf_files.size(), "ELF file")));
}

CheckResult check_kernel_symbols(Context& context) {
  const Subject& subject = context.subject;
  const DebuginfoIndex::KernelEntry indexed =
      context.index.value_or(DebuginfoIndex()).kernel.value_or(DebuginfoIndex::KernelEntry());
  const Kernel none;
  const Kernel& kernel = subject.kernel != nullptr ? *subject.kernel : none;
  const std::string& id = kernel.build_id.empty() ? indexed.build_id : kernel.build_id;
  Findings findings;
  if (!indexed.build_id.empty() && indexed.build_id != id) {
    findings.fail(fmt::format("the kernel has build id {}, but the image was built for {}", id,
                              indexed.build_id),
                  "build the image again with this kernel");
    return findings.or_pass("");
  }
  if (subject.bundle == nullptr) return skipped("no bundle is known: --symbols");
  if (id.empty() && !kernel.image && kernel.symbols.empty()) {
    return skipped("no kernel image is known");
  }

  const BundleItem* item = subject.bundle->find(id);
  const KernelSymbols names = KernelSymbols::parse(item != nullptr ? item->kallsyms.view() : "");
  bool holds_another = false;
  for (const auto& [key, other] : subject.bundle->items()) {
    holds_another = holds_another || other.kind == BundleItem::Kind::kernel;
  }
  const bool should_have_names =
      !id.empty() && (holds_another || !kernel.symbols.empty() ||
                      (!indexed.holds.empty() && indexed.holds != "nothing"));
  if (names.empty() && should_have_names) {
    findings.fail(fmt::format("the bundle has no names for this kernel, build id {}", id),
                  "use the kernel and the bundle of one build");
  } else if (names.empty()) {
    if (subject.perf != PerfExpectation::present) {
      return skipped("the kernel's names are not known");
    }
    findings.warn(
        id.empty() ? "no build id was found in the kernel, so the bundle cannot hold its names"
                   : "no names were found in the kernel",
        "set `kernel.debug` to its vmlinux, or give perf the FILE.kallsyms that pack-record saves");
  } else if (const auto function = kernel.symbols.disagreement(names)) {
    findings.fail(
        fmt::format("the bundle's kernel names are wrong: it and the kernel disagree on {}",
                    *function),
        "build the bundle again");
  }
  return findings.or_pass(fmt::format("the bundle has {} for kernel {}",
                                      count_of(names.size(), "name"),
                                      item != nullptr ? item->name : ""));
}

}  // namespace pack
