// Is perf there when it should be, and only then?

#include <algorithm>

#include "base/parallel.h"
#include "formats/image/hard_links.h"
#include "tools/catalogue.h"
#include "tools/perf.h"
#include "verify/checks/context.h"

namespace pack::verify {
namespace {

constexpr const char* kRebuild = "build the image with --with-perf-tools";

void check_trace(const Context& context, const Bytes& perf, Findings& findings) {
  if (!context.tree.walk(tools::kTracePath, false).found()) return;
  const ImagePath path(tools::kTracePath);
  const Entry* trace = context.tree.follow(tools::kTracePath);
  // `pack inject` leaves the image's own program of that name alone.
  if (context.tree.load(context.tree.walk(tools::kTracePath, false).path).is_original) return;
  if (trace == nullptr || !trace->is_executable()) {
    findings.about(path).fail(fmt::format("{} is not an executable file", tools::kTracePath),
                              "make it a link to perf");
  } else if (const auto defect = trace->data == perf
                                     ? std::nullopt
                                     : tools::perf_defect(trace->data, context.arch)) {
    findings.about(path).fail(fmt::format("{} {}", tools::kTracePath, *defect),
                              "make it a link to perf");
  } else if (!tools::perf_features(trace->data).trace) {
    findings.about(path).fail(
        fmt::format("{} is there, but that perf was built without `trace`", tools::kTracePath),
        "build perf with libtraceevent, as `pack tools build perf` does, or remove it");
  }
}

// Another shell than those that are known by their contents, and the names that people know.
void add_named_shells(const Tree& tree, Strings& shells) {
  static const Strings kNames{"sh",   "ash", "bash", "dash", "hush", "ksh",
                              "mksh", "zsh", "csh",  "tcsh", "fish"};
  for (const auto& [path, entry] : tree) {
    const Entry* program = has(kNames, path.name()) ? tree.follow(path.str()) : nullptr;
    if (program != nullptr && program->is_executable()) add_once(shells, path.str());
  }
}

// A file is excused only if all its names are.
ImagePath least_excused_name(const Tree& tree, const ImagePath& path, const Findings& findings) {
  const Entry* entry = tree.find(path);
  if (entry == nullptr || entry->link_group == 0 || !findings.excuses(path)) return path;
  std::map<uint64_t, Strings> links = hard_links_of(tree);
  for (const std::string& name : links[entry->link_group]) {
    if (!findings.excuses(ImagePath(name))) return ImagePath(name);
  }
  return path;
}

}  // namespace

CheckResult check_perf(Context& context, Findings& findings) {
  if (context.subject.perf != PerfExpectation::present) {
    return not_applicable("not asked for: --with-perf-tools");
  }
  const char* const place = tools::perf_path(context.tree);
  const Entry* perf = context.tree.follow(place);
  if (perf == nullptr || !perf->is_file()) {
    findings.fail(
        fmt::format("there is no perf in the image: {}", context.tree.walk(place).obstacle()),
        kRebuild);
    return findings.or_pass("");
  }
  const ImagePath path(place);
  if (const auto defect = tools::perf_defect(perf->data, context.arch)) {
    findings.about(path).fail(fmt::format("{} {}", place, *defect), kRebuild);
  }
  if (!perf->is_executable()) {
    findings.about(path).fail(fmt::format("{} is not executable", place), "give it mode 0755");
  }
  check_trace(context, perf->data, findings);
  const std::optional<ElfFile> elf = ElfFile::open(perf->data);
  return findings.or_pass(
      fmt::format("{} is a static perf for {}{}", place, elf ? elf->machine_name() : "",
                  context.tree.read(tools::kTracePath) == perf->data ? ", with trace" : ""));
}

CheckResult check_no_profiler(Context& context, Findings& findings) {
  if (context.subject.perf != PerfExpectation::absent) {
    return not_applicable("not asked for: --without-perf-tools");
  }
  // In a build there is only the tree, and nothing else is written.
  const Initrd* initrd = context.subject.initrd;
  const std::vector<ArchivedFile> files =
      initrd != nullptr ? initrd->all_files() : files_of(context.tree);
  const size_t visible = files.size() - (initrd != nullptr ? initrd->hidden.size() : 0);
  std::vector<tools::Recognition> found(files.size());
  parallel_for(files.size(), [&](size_t i) { found[i] = tools::recognise_tool(files[i].data); });

  Strings shells;
  for (size_t i = 0; i < files.size(); ++i) {
    const auto& [tool, obstacle, has_shell] = found[i];
    if (has_shell)
      shells.push_back(files[i].name + (has_elf_magic(files[i].data) ? "" : " holds one"));
    if (tool.empty() && obstacle.empty()) continue;
    const ImagePath path =
        least_excused_name(context.tree, context.tree.walk(files[i].name, false).path, findings);
    const std::string name = i < visible ? context.shown(path) : files[i].name;
    if (tool.empty()) {
      findings.about(path).add(
          Status::fail, fmt::format("nothing says what {} holds: {}", name, obstacle),
          "mend that, put it there unpacked, or leave it out; if you have checked it yourself, "
          "excuse it with `--allow no-profiler:PATH`",
          Verdict::unknown);
      continue;
    }
    const char* const hidden =
        context.subject.is_initrd
            ? "; it is overwritten or dropped at boot, but it ships in the image"
            : "; it is not in the final tree, but it ships in the image";
    findings.about(path).fail(
        fmt::format("{} {} {}{}", name, has_elf_magic(files[i].data) ? "is" : "holds", tool,
                    i < visible ? "" : hidden),
        "build the image without it");
  }
  const auto stops = [](const UnpackProblem& one) {
    return one.kind == UnpackProblem::Kind::stops;
  };
  if (initrd != nullptr && std::ranges::any_of(initrd->problems, stops)) {
    findings.add(Status::fail, "part of the image cannot be read, so nothing says what it holds",
                 "see the check `unpack`", Verdict::unknown);
  }
  CheckResult result = findings.or_pass(
      fmt::format("no profiler, tracer or debugger among {}; ", count_of(files.size(), "file")));
  add_named_shells(context.tree, shells);
  result.summary += shells.empty() ? "no shell ships" : "shells that ship: " + join(shells, ", ");
  return result;
}

}  // namespace pack::verify
