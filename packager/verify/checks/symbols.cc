// Will the stacks be whole, and will their names be right?

#include "formats/elf/unwind_tables.h"
#include "formats/image/hard_links.h"
#include "verify/checks/context.h"

namespace pack::verify {
namespace {

constexpr const char* kSameBuild = "use the image and the bundle of one build";
// Neither perf nor the kernel records a longer one.
constexpr size_t kLongestBuildId = size_t{2} * 20;

void judge_unwinding(Context& context, const ImagePath& path, const ElfFile& file,
                     Findings& findings) {
  const symbols::Bundle* bundle = context.subject.bundle;
  const symbols::BundleItem* item =
      bundle != nullptr ? bundle->find(symbols::bundle_key(file)) : nullptr;
  const ElfFile whole = ElfFile::open(item != nullptr ? item->elf : Bytes()).value_or(file);
  const std::string shown = context.shown(path);
  for (const auto& [cause, cure] : unwinding_obstacles(file, whole)) {
    findings.about(path).warn(shown + " " + cause, cure);
  }
  if (file.build_id().empty() || file.build_id().size() > kLongestBuildId) {
    findings.about(path).warn(
        shown + " has no build id that perf can use, so perf cannot find its symbols",
        "link it with -Wl,--build-id");
  } else if (item != nullptr && item->holds < symbols::Holds::names && file.is_program() &&
             context.subject.perf == PerfExpectation::present) {
    findings.about(path).warn(
        shown + " is stripped and no debug file was found, so its frames will have no names",
        "give the unstripped program, or its debug file with `debug:`");
  }
}

}  // namespace

CheckResult without_bundle(const Context& context) {
  return {"", context.has_index ? Verdict::unknown : Verdict::none,
          "no bundle is known: --symbols"};
}

CheckResult check_unwind(Context& context, Findings& findings) {
  std::set<std::string> tools;
  for (const ImagePath& path : context.subject.tool_files) tools.insert(path.str());
  for (const auto& file : context.index.files) {
    if (file.is_tool) tools.insert(file.path);
  }
  SeenFiles seen;
  size_t count = 0;
  for (const auto& [path, file] : context.elf_files) {
    if (!file.is_loadable() || file.is_truncated() || tools.contains(path.str()) ||
        is_firmware_or_debug_data(path) || !seen.is_new(*context.tree.find(path))) {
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

CheckResult check_index(Context& context, Findings& findings) {
  if (!context.index_error.empty()) {
    findings.add(Status::fail, context.index_error, "build the image again", Verdict::unknown);
    return findings.or_pass("");
  }
  if (!context.has_index) return not_applicable("the image has no debuginfo index");
  const char* const cure =
      "the image was changed after it was built: add such files through the manifest";
  std::set<ImagePath> listed;
  SeenFiles seen;
  for (const auto& file : context.index.files) {
    const Walk at = context.tree.walk(file.path);
    const auto elf = at.found() ? context.elf_files.find(at.path) : context.elf_files.end();
    listed.insert(at.path);
    if (elf == context.elf_files.end()) {
      findings.about(at.path).fail(
          fmt::format("the index lists {}, which is no ELF file of the image", file.path), cure);
    } else if (seen.is_new(*context.tree.find(at.path), file.key + " " + file.build_id) &&
               (elf->second.build_id() != file.build_id ||
                symbols::bundle_key(elf->second) != file.key)) {
      findings.about(at.path).fail(
          fmt::format("{} has build id {}, but the index says {}", context.shown(at.path),
                      symbols::bundle_key(elf->second),
                      file.build_id.empty() ? file.key : file.build_id),
          cure);
    }
  }
  for (const auto& [path, file] : context.elf_files) {
    if (!listed.contains(path) && !file.is_truncated() && seen.is_new(*context.tree.find(path))) {
      findings.about(path).fail(context.shown(path) + " is not in the index", cure);
    }
  }
  return findings.or_pass(fmt::format("the index lists all {} by build id",
                                      count_of(context.whole_elf_files.size(), "ELF file")));
}

CheckResult check_bundle(Context& context, Findings& findings) {
  const symbols::Bundle* bundle = context.subject.bundle;
  if (bundle == nullptr) return without_bundle(context);
  if (!context.index_error.empty()) findings.leave_open("the index cannot be read");
  std::map<std::string, std::string> promised;
  for (const auto& file : context.index.files) promised[file.key] = file.holds;

  for (const auto& [path, file] : context.whole_elf_files) {
    const std::string key = symbols::bundle_key(file);
    const symbols::BundleItem* item = bundle->find(key);
    const std::optional<ElfFile> copy = ElfFile::open(item != nullptr ? item->elf : Bytes());
    const std::string damage = item != nullptr ? symbols::damage_of(*item) : "";
    if (!damage.empty()) {
      findings.about(path).fail(
          fmt::format("what the bundle holds for {} is damaged: {}", path.str(), damage),
          kSameBuild);
    } else if (item == nullptr || item->elf.empty()) {
      findings.about(path).fail(
          fmt::format("the bundle has nothing for {}, build id {}", path.str(), key), kSameBuild);
    } else if (!copy || (file.is_loadable() && copy->code() != file.code())) {
      findings.about(path).fail(
          fmt::format("what the bundle holds for {} lacks its code, or is another file",
                      path.str()),
          kSameBuild);
    } else if ((promised[key] == "full" && item->holds < symbols::Holds::full) ||
               (promised[key] == "names" && item->holds < symbols::Holds::names)) {
      findings.about(path).fail(
          fmt::format("the index promises `{}` for {}, but the bundle holds `{}`", promised[key],
                      path.str(), to_string(item->holds)),
          kSameBuild);
    }
  }
  return findings.or_pass("the bundle holds all " +
                          count_of(context.whole_elf_files.size(), "ELF file"));
}

}  // namespace pack::verify
