#include <algorithm>

#include "assemble/manifest/rootfs_config.h"
#include "assemble/passes/passes.h"
#include "base/log.h"
#include "formats/image/layering.h"
#include "tools/perf.h"

namespace pack::assemble {
namespace {

std::vector<RootfsLine> read_list(const Manifest& manifest, const Content& content,
                                  fetch::Sources& sources) {
  const Source& from = *content.from;
  std::vector<RootfsLine> lines =
      parse_rootfs_config(sources.file(from).entry.data.view(), from.str(), manifest.variables,
                          content.merge == Content::Merge::kernel);
  for (RootfsLine& line : lines) {
    if (manifest.stands_in_for_script && line.from && line.from->kind == Source::Kind::path) {
      line.from->location = line.from->typed;
    }
  }
  return lines;
}

// In OpenHCL's lists /bin is a link to /usr/bin, and they use both.
bool is_place_of(const ImagePath& path, std::string_view tool_path) {
  return path.str() == tool_path || "/usr" + path.str() == tool_path;
}

bool names_perf(const RootfsLine& line, fetch::Sources& sources) {
  if (!line.from) return false;
  const bool is_executable = (line.entry.mode & 0111) != 0;
  return std::ranges::any_of(line.paths, [&](const ImagePath& path) {
    if (is_place_of(path, tools::kPerfPath)) return true;
    if (!is_place_of(path, tools::kTracePath) && !(path.name() == "perf" && is_executable))
      return false;
    // Another program may have such a name, and must not bring perf into a production image.
    return !sources.exists(*line.from) || !tools::why_not_perf(sources.file(*line.from).entry.data);
  });
}

// OpenHCL's lists name a perf that its kernel package does not always have.
bool is_left_to_tools(Draft& draft, const RootfsLine& line, const Source& from) {
  const ImagePath& path = line.paths[0];
  if (!draft.manifest.with_perf_tools() ||
      (!is_place_of(path, tools::kPerfPath) && !is_place_of(path, tools::kTracePath))) {
    return false;
  }
  const bool missing = !draft.sources.exists(from);
  if (missing) {
    note("perf-source", "{}: {} does not exist, so pack supplies {}", line.entry.origin.str(),
         from.str(), path.name());
  }
  if (missing || path.name() == "perf") {
    draft.tools.try_emplace(path.name(), ToolSpec{std::nullopt, line.entry.origin});
  }
  return missing;
}

// The kernel puts a directory in the place of a symlink, where layering follows the link.
void replace_link(Draft& draft, const ImagePath& place, const Origin& origin) {
  const bool found_init = draft.finds_init_in(draft.tree);
  Entry link = draft.tree.load(place);
  draft.tree.erase(place);
  if (!found_init || draft.finds_init_in(draft.tree)) return;
  warn_at(origin, "symlink-kept",
          "{} stays a symlink, since the path to init leads through it\n  the kernel would make "
          "it an empty directory; remove this line",
          place.str());
  draft.tree.set(place, std::move(link));
}

// Does what the kernel does with whatever is at `path`. Returns false if it skips the new entry.
bool make_way_as_kernel(Draft& draft, const ImagePath& path, const Entry& entry) {
  const Walk at = draft.tree.walk(path.str(), false);
  if (!at.found()) return true;
  if (entry.is_dir()) {
    if (at.type == EntryType::symlink) replace_link(draft, at.path, entry.origin);
    return true;
  }
  if (!draft.tree.has_children(at.path)) return true;
  if (!entry.is_symlink()) {
    fail("path-clash",
         "{} is a directory with contents, so the kernel would drop this {}\n  use another path",
         path.str(), to_string(entry.type));
  }
  warn_at(entry.origin, "symlink-skipped",
          "the symlink {} is skipped, as the kernel keeps a directory that has contents",
          path.str());
  return false;
}

void add_line(Draft& draft, const Content& content, const RootfsLine& line) {
  if (content.merge == Content::Merge::kernel &&
      !make_way_as_kernel(draft, line.paths[0], line.entry)) {
    return;
  }
  if (!line.from) return static_cast<void>(lay(draft.tree, line.paths[0], line.entry));
  if (is_left_to_tools(draft, line, *line.from)) return;
  Provenance file{draft.sources.file(*line.from)};
  const Bytes data = file.found.entry.data;
  file.found.entry = line.entry;
  file.found.entry.data = data;
  file.found.entry.link_group = line.paths.size() > 1 ? new_link_group() : 0;
  // OpenHCL's Nix builds have neither a build id nor a debuglink to tie openvmm_hcl.dbg to it.
  file.trusts_sibling =
      draft.manifest.stands_in_for_script &&
      draft.manifest.variables.find("OPENHCL_OPENVMM_PATH") == line.from->location;
  for (const ImagePath& path : line.paths) draft.add_file(path, file);
}

}  // namespace

void add_rootfs_list(Draft& draft, const Content& content) {
  for (const RootfsLine& line : read_list(draft.manifest, content, draft.sources)) {
    blame(line.entry.origin, [&] { add_line(draft, content, line); });
  }
}

bool a_rootfs_list_names_perf(const Manifest& manifest, fetch::Sources& sources) {
  return std::ranges::any_of(manifest.contents, [&](const Content& content) {
    return content.kind == Content::Kind::rootfs_config &&
           std::ranges::any_of(read_list(manifest, content, sources),
                               [&](const RootfsLine& line) { return names_perf(line, sources); });
  });
}

}  // namespace pack::assemble
