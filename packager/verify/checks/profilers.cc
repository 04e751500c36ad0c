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

CheckResult check_perf(Context& context) {
  if (context.subject.perf != PerfExpectation::present) {
    return skipped("not asked for: --with-perf-tools");
  }
  Findings findings;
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
  return findings.or_pass(fmt::format("{} is a static perf for {}{}", tools::kPerfPath,
                                      to_string(context.arch.value_or(host_arch())),
                                      context.tree.read(tools::kTracePath) ? ", with trace" : ""));
}

CheckResult check_no_profiler(Context& context) {
  if (context.subject.perf != PerfExpectation::absent) {
    return skipped("not asked for: --without-perf-tools");
  }
  const Initrd* initrd = context.subject.initrd;
  if (initrd == nullptr) return skipped("the image was not read back");
  const std::vector<ArchivedFile> files = initrd->all_files();
  const size_t visible = files.size() - initrd->hidden.size();
  std::vector<std::string> tools(files.size());
  parallel_for(files.size(),
               [&](size_t i) { tools[i] = tools::recognise_tool(files[i].data).value_or(""); });

  Findings findings;
  for (size_t i = 0; i < files.size(); ++i) {
    if (tools[i].empty()) continue;
    const std::string other_names = i < visible ? context.placed_by(ImagePath(files[i].name)) : "";
    findings.fail(
        fmt::format(
            "{}{} {} {}{}", files[i].name, other_names,
            has_elf_magic(files[i].data) ? "is" : "holds", tools[i],
            i < visible ? "" : "; it is overwritten or dropped at boot, but it ships in the image"),
        "build the image without it");
  }
  for (const UnpackProblem& problem : initrd->problems) {
    if (problem.kind == UnpackProblem::Kind::stops) {
      findings.fail("part of the image cannot be read, so nothing says what it holds",
                    "see the check `unpack`");
    }
  }
  return findings.or_pass(
      fmt::format("no profiler, tracer or debugger among {}", count_of(files.size(), "file")));
}

}  // namespace pack::verify
