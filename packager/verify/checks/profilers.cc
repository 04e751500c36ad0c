// Is perf there when it should be, and only then?

#include "base/parallel.h"
#include "tools/catalogue.h"
#include "tools/perf.h"
#include "verify/checks/context.h"

namespace pack::verify {
namespace {

constexpr const char* kRebuild = "build the image with --with-perf-tools";

void check_trace(const Context& context, const Bytes& perf, Findings& findings) {
  if (!context.tree.walk(tools::kTracePath, false).found()) return;
  const Entry* trace = context.tree.follow(tools::kTracePath);
  if (trace == nullptr || !trace->is_executable()) {
    findings.fail(fmt::format("{} is not an executable file", tools::kTracePath),
                  "make it a link to perf");
  } else if (const auto defect = trace->data == perf
                                     ? std::nullopt
                                     : tools::perf_defect(trace->data, context.arch)) {
    findings.fail(fmt::format("{} {}", tools::kTracePath, *defect), "make it a link to perf");
  } else if (!tools::perf_features(trace->data).trace) {
    findings.fail(
        fmt::format("{} is there, but that perf was built without `trace`", tools::kTracePath),
        "build perf with libtraceevent, as `pack tools build perf` does, or remove it");
  }
}

}  // namespace

CheckResult check_perf(Context& context, Findings& findings) {
  if (context.subject.perf != PerfExpectation::present) {
    return not_applicable("not asked for: --with-perf-tools");
  }
  const Entry* perf = context.tree.follow(tools::kPerfPath);
  if (perf == nullptr || !perf->is_file()) {
    findings.fail(fmt::format("there is no perf in the image: {}",
                              context.tree.walk(tools::kPerfPath).obstacle()),
                  kRebuild);
    return findings.or_pass("");
  }
  if (const auto defect = tools::perf_defect(perf->data, context.arch)) {
    findings.fail(fmt::format("{} {}", tools::kPerfPath, *defect), kRebuild);
  }
  if (!perf->is_executable()) {
    findings.fail(fmt::format("{} is not executable", tools::kPerfPath), "give it mode 0755");
  }
  check_trace(context, perf->data, findings);
  const std::optional<ElfFile> elf = ElfFile::open(perf->data);
  return findings.or_pass(fmt::format("{} is a static perf for {}{}", tools::kPerfPath,
                                      elf ? elf->machine_name() : "",
                                      context.tree.read(tools::kTracePath) ? ", with trace" : ""));
}

CheckResult check_no_profiler(Context& context, Findings& findings) {
  if (context.subject.perf != PerfExpectation::absent) {
    return not_applicable("not asked for: --without-perf-tools");
  }
  const Initrd* initrd = context.subject.initrd;
  if (initrd == nullptr) return could_not_tell("the image was not read back");
  const std::vector<ArchivedFile> files = initrd->all_files();
  const size_t visible = files.size() - initrd->hidden.size();
  std::vector<tools::Recognition> found(files.size());
  parallel_for(files.size(), [&](size_t i) { found[i] = tools::recognise_tool(files[i].data); });

  for (size_t i = 0; i < files.size(); ++i) {
    const auto& [tool, obstacle] = found[i];
    if (tool.empty() && obstacle.empty()) continue;
    const std::string name = i < visible ? context.shown(ImagePath(files[i].name)) : files[i].name;
    if (tool.empty()) {
      findings.add(Status::fail, fmt::format("nothing says what {} holds: {}", name, obstacle),
                   "mend that, put it there unpacked, or leave it out", Verdict::unknown);
      continue;
    }
    findings.fail(
        fmt::format(
            "{} {} {}{}", name, has_elf_magic(files[i].data) ? "is" : "holds", tool,
            i < visible ? "" : "; it is overwritten or dropped at boot, but it ships in the image"),
        "build the image without it");
  }
  for (const UnpackProblem& problem : initrd->problems) {
    if (problem.kind == UnpackProblem::Kind::stops) {
      findings.add(Status::fail, "part of the image cannot be read, so nothing says what it holds",
                   "see the check `unpack`", Verdict::unknown);
    }
  }
  return findings.or_pass(
      fmt::format("no profiler, tracer or debugger among {}", count_of(files.size(), "file")));
}

}  // namespace pack::verify
