#include "assemble/passes/resolve.h"

#include "assemble/passes/passes.h"
#include "formats/image/layering.h"
#include "symbols/bundle/index.h"

namespace pack::assemble {

Draft::Draft(const Manifest& resolved_manifest, fetch::Sources& all_sources)
    : manifest(resolved_manifest),
      sources(all_sources),
      sysroot(std::make_shared<fetch::Sysroot>(sources, manifest.sysroot.empty()
                                                            ? std::vector{Source::parse("/", {})}
                                                            : manifest.sysroot)) {}

void Draft::add_file(const ImagePath& path, Provenance file) {
  Entry& entry = file.found.entry;
  // One file may be named twice at one path, and the plainer mention must not undo the other.
  if (const Entry* old = tree.follow(path.str()); old != nullptr && old->data == entry.data) {
    entry.is_verbatim = old->is_verbatim;
    if (const Provenance* earlier = provenance_of(*old)) {
      if (!file.debug) file.debug = earlier->debug;
      if (!file.libraries) file.libraries = earlier->libraries;
    }
  }
  entry.identity = provenance_.size() + 1;
  lay(tree, path, entry);
  provenance_.emplace(entry.identity, file);
}

const Provenance* Draft::provenance_of(const Entry& entry) const {
  const auto it = provenance_.find(entry.identity);
  return it == provenance_.end() ? nullptr : &it->second;
}

Resolved resolve(const Manifest& manifest, fetch::Sources& sources) {
  Draft draft(manifest, sources);
  add_contents(draft);
  if (manifest.kernel) draft.kernel = fetch::load_kernel(*manifest.kernel, sources);
  add_tools(draft);
  follow_libraries(draft);
  add_modules(draft);
  // An index that came with a layer is about another image.
  const bool has_index = manifest.with_perf_tools() || draft.tree.read(symbols::kIndexPath);
  if (manifest.needs_symbols || has_index) {
    split_symbols(draft);
    add_kernel_symbols(draft);
  }
  if (has_index) write_index(draft);
  return std::move(static_cast<Resolved&>(draft));
}

}  // namespace pack::assemble
