#include "assemble/passes/passes.h"
#include "base/log.h"
#include "formats/image/layering.h"
#include "tools/catalogue.h"

namespace pack::assemble {
namespace {

void add_tool(Draft& draft, const std::string& name, const ToolSpec& spec) {
  const std::optional<tools::CatalogueTool> known = tools::find_tool(name);
  if (!known && (!spec.source || name.empty() || contains(name, "/"))) {
    fail("unknown-tool",
         "there is no tool `{}` in the catalogue{}\n  for a tool of your own, give its source",
         name, suggest(name, tools::catalogue_names()));
  }
  for (const char* directory : {"/usr/bin/", "/bin/", "/usr/sbin/", "/sbin/"}) {
    if (spec.source || !draft.has_original(directory + name)) continue;
    return note("tool-kept", "the image has {}{} already, and keeps it", directory, name);
  }
  const tools::CatalogueTool tool = known.value_or(tools::CatalogueTool());
  Source source = spec.source ? *spec.source : Source::parse(tool.source, spec.origin);
  source.is_default = !spec.source;
  Strings members;
  for (const char* directory : {"/usr/bin/", "/bin/", "/usr/sbin/", "/sbin/", "/"}) {
    members.push_back(directory + name);
  }
  FoundFile file = draft.sources.file(source, members);
  const std::optional<ElfFile> elf = ElfFile::open(file.entry.data);
  if (!elf || !elf->is_program() || elf->is_truncated() || elf->arch() != draft.manifest.arch) {
    fail("wrong-arch", "{} is not an ELF program for {}, so it cannot be the tool {}", file.name,
         to_string(draft.manifest.arch), name);
  }
  file.entry = with_reason(Entry::file(file.entry.data, 0755, spec.origin), "the tool " + name);

  Source package = source;
  package.member.clear();
  const ImagePath path = ImagePath("/usr/bin") / name;
  warn_if_taken(draft, path, spec.origin);
  draft.add_file(path, {.found = file,
                        .libraries = source.kind == Source::Kind::apt
                                         ? std::make_shared<fetch::Sysroot>(draft.sources,
                                                                            std::vector{package})
                                         : draft.sysroot,
                        .is_tool = true,
                        .keeps_names = tool.keeps_names});
  const Entry link = with_reason(Entry::symlink(path.str(), spec.origin), file.entry.reason);
  for (const std::string& place : tool.links) {
    if (!draft.tree.walk(place, false).found()) lay(draft.tree, ImagePath(place), link);
  }
}

}  // namespace

void warn_if_taken(const Draft& draft, const ImagePath& path, const Origin& tool) {
  if (const Entry* entry = draft.tree.follow(path.str())) {
    warn_at(tool, "replaced", "this tool replaces {}, from {}", path.str(), entry->origin.str());
  }
}

void add_tools(Draft& draft) {
  const std::map<std::string, ToolSpec>& tools = draft.tools;
  for (const auto& tool : tools) {
    if (tool.first == "perf" || tool.first == "trace") continue;
    blame(tool.second.origin, [&] { add_tool(draft, tool.first, tool.second); });
  }
  const auto perf = tools.find("perf");
  const auto trace = tools.find("trace");
  if (trace != tools.end() && trace->second.source) {
    fail_at(trace->second.origin, "bad-manifest",
            "`trace` is perf under another name\n  give the source for `perf` instead");
  }
  if (perf == tools.end() && trace == tools.end() && !draft.manifest.with_perf_tools()) return;
  const ToolSpec spec =
      perf != tools.end()
          ? perf->second
          : ToolSpec{std::nullopt, {trace != tools.end() ? "--tool trace" : "--with-perf-tools"}};
  blame(spec.origin, [&] { add_perf(draft, spec); });
}

}  // namespace pack::assemble
