#include "tools/perf.h"

#include "assemble/passes/passes.h"
#include "base/hash.h"
#include "base/log.h"
#include "formats/image/layering.h"
#include "tools/perf_build.h"

namespace pack::assemble {
namespace {

constexpr const char* kPerfInKernelPackage = "tools/perf/bin/perf";

FoundFile accepted(Draft& draft, FoundFile file) {
  if (const auto defect = tools::perf_defect(file.entry.data, draft.manifest.arch)) {
    fail("bad-perf",
         "{} {}\n  a guest needs a static perf of its own architecture: `pack tools build perf` "
         "makes one, and `--tool perf=FILE` uses it",
         file.name, *defect);
  }
  return file;
}

// The lock file pins the binary as well as its source: another compiler gives other bytes.
FoundFile cached_or_built(Draft& draft, const Source& source, bool is_default) {
  fetch::SourceContext& context = draft.sources.context();
  const Arch arch = draft.manifest.arch;
  fetch::Remote pin{.source = "tool:perf", .sha256 = "", .scope = to_string(arch)};
  const std::optional<fetch::Remote> required = context.lock.required(pin.source, pin.scope);
  std::optional<tools::BuiltPerf> perf;
  if (required) {
    perf = tools::cached_perf(context.cache, arch, required->sha256);
  } else if (is_default) {
    perf = tools::usual_perf(context.cache, arch, context.inputs.project());
  }
  const char* place = "";
  if (perf) place = perf->came_with_pack ? "from pack's release, " : "from the cache, ";
  // The default source is that of the host's suite, which its compiler is known to build.
  const fetch::AptSettings apt = is_default ? fetch::AptSettings() : draft.manifest.apt;
  if (!perf) perf = tools::build_perf(source, arch, context, apt);

  pin.sha256 = sha256(perf->binary);
  context.lock.record(pin);
  for (const fetch::Remote& remote : perf->remotes) {
    context.lock.record(remote);
    context.inputs.add_remote(remote);
    draft.ingredients.insert(remote.sha256);
  }
  context.inputs.add_shipped("pack:built/perf", perf->binary);
  draft.perf_source = "built from " + perf->from;
  note("perf-source", "perf: {}{}", place, draft.perf_source);
  return accepted(draft, {Entry::file(perf->binary), "the perf built from " + perf->from});
}

bool is_kernel_source(Draft& draft, const Source& source) {
  if (source.kind == Source::Kind::apt) return source.location.starts_with("linux-source");
  if (!source.member.empty() || !draft.sources.has_members(source)) return false;
  const Root root = draft.sources.root(source);
  const std::string top = top_of(*root, {"tools"}).relative();
  return root->walk(top + "/tools/perf/Makefile.perf").found() &&
         !root->walk(kPerfInKernelPackage).found();
}

FoundFile choose_perf(Draft& draft, const ToolSpec& spec) {
  const auto take = [&](FoundFile file, const std::string& from, const std::string& recorded) {
    file = accepted(draft, std::move(file));
    draft.perf_source = recorded;
    note("perf-source", "perf: from {}", from);
    return file;
  };
  if (spec.source) {
    if (is_kernel_source(draft, *spec.source)) return cached_or_built(draft, *spec.source, false);
    const FoundFile file = draft.sources.file(
        *spec.source, {tools::kPerfPath, kPerfInKernelPackage, "bin/perf", "perf"});
    return take(file, fmt::format("{} ({})", file.name, spec.origin.str()), "given as a tool");
  }
  const char* const place = tools::perf_path(draft.tree);
  if (const Entry* entry = draft.tree.follow(place); entry != nullptr && entry->is_file()) {
    const Provenance* known = draft.provenance_of(*entry);
    FoundFile file = known != nullptr ? known->found : FoundFile{*entry, ""};
    file.name = fmt::format("{}, which {} puts there,", place, entry->origin.str());
    // One that merely came along with a layer or a package was not chosen by anyone.
    const std::optional<std::string> defect = tools::perf_defect(entry->data, draft.manifest.arch);
    if (entry->is_original && !defect) return take(file, "the image", "the image");
    if (known != nullptr || !defect) {
      return take(file, "the manifest's contents, " + entry->origin.str(),
                  "the manifest's contents");
    }
    if (!entry->is_original) warn("bad-perf", "{} {}; it is replaced", file.name, *defect);
  }
  if (draft.kernel && draft.kernel->package) {
    const ImagePath path = draft.kernel->package_top / kPerfInKernelPackage;
    if (std::optional<FoundFile> file = fetch::file_in(draft.kernel->package, path.str())) {
      file->name = fmt::format("the kernel package's {}", kPerfInKernelPackage);
      return take(*file, file->name, "the kernel package");
    }
  }
  return cached_or_built(draft, Source::parse(tools::kDefaultPerfSource, spec.origin), true);
}

void add_tool_file(Draft& draft, const char* path, FoundFile file, const Origin& origin) {
  file.entry = with_reason(Entry::file(file.entry.data, 0755, origin), "the perf tools");
  draft.add_file(ImagePath(path), {file, std::nullopt, nullptr, true});
}

void add_trace(Draft& draft, std::string_view perf, const Origin& origin) {
  if (draft.has_original(tools::kTracePath)) return;
  const Entry* trace = draft.tree.follow(tools::kTracePath);
  if (trace != nullptr && tools::perf_defect(trace->data, std::nullopt)) {
    warn_if_taken(draft, ImagePath(tools::kTracePath), origin);
  }
  const std::string target(perf == tools::kPerfPath ? "perf" : perf);
  lay(draft.tree, ImagePath(tools::kTracePath),
      with_reason(Entry::symlink(target, origin), "the perf tools"));
}

}  // namespace

void add_perf(Draft& draft, const ToolSpec& spec) {
  const FoundFile perf = choose_perf(draft, spec);
  const char* place = draft.original != nullptr ? tools::perf_path(draft.tree) : tools::kPerfPath;
  if (draft.has_original(place) && draft.tree.read(place) == perf.entry.data) {
    draft.tool_files.insert(draft.tree.walk(place).path);
  } else {
    if (draft.has_original(tools::kPerfPath)) {
      place = tools::kSparePerfPath;
      note("tool-kept", "the image keeps its own {}, and pack-record runs {}", tools::kPerfPath,
           place);
    }
    add_tool_file(draft, place, perf, spec.origin);
  }
  if (!draft.manifest.with_perf_tools() && !draft.tools.contains("trace")) return;

  // Run under the name `trace`, perf is `perf trace`.
  if (tools::perf_features(perf.entry.data).trace) {
    add_trace(draft, place, spec.origin);
  } else {
    warn("no-trace", "this perf has no `trace`, so {} is left out; it records all the same\n  {}",
         tools::kTracePath,
         draft.manifest.arch == Arch::riscv64
             ? "perf has no system-call table for riscv64 in 6.1 or 6.12"
             : "build it with libtraceevent, as `pack tools build perf` does");
  }
  if (draft.manifest.with_perf_tools()) {
    add_tool_file(draft, tools::kRecorderPath,
                  draft.sources.file(Source::parse("pack:bin/pack-record", spec.origin)),
                  spec.origin);
  }
}

}  // namespace pack::assemble
