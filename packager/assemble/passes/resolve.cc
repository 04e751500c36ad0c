#include "assemble/passes/resolve.h"

#include "assemble/passes/passes.h"
#include "formats/image/bytecode.h"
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
  put(path, entry);
  provenance_.emplace(entry.identity, file);
}

void Draft::put(const ImagePath& path, const Entry& entry) {
  if (has_original(path.str())) {
    const ImagePath place = tree.walk(path.str(), false).path;
    displaced.emplace(place, tree.load(place));
  }
  lay(tree, path, entry);
}

bool Draft::has_original(std::string_view path) const {
  const Walk at = original != nullptr ? tree.walk(path, false) : Walk();
  return at.found() && tree.load(at.path).is_original;
}

const Provenance* Draft::provenance_of(const Entry& entry) const {
  const auto it = provenance_.find(entry.identity);
  return it == provenance_.end() ? nullptr : &it->second;
}

namespace {

void add_kernel(Draft& draft) {
  const std::vector<fetch::Remote>& remotes = draft.sources.context().inputs.remotes();
  const size_t before = remotes.size();
  if (draft.original != nullptr) {
    find_kernel_of_original(draft);
  } else if (draft.manifest.kernel) {
    draft.kernel = fetch::load_kernel(*draft.manifest.kernel, draft.sources);
  }
  for (size_t i = before; i < remotes.size(); ++i) draft.ingredients.insert(remotes[i].sha256);
}

// Python takes its bytecode for stale if the source has another time.
void forget_times(Tree& tree) {
  for (auto& [path, entry] : tree) {
    if (entry.modified && !has_bytecode_of_time(tree, path, *entry.modified))
      entry.modified.reset();
  }
}

}  // namespace

Resolved resolve(const Manifest& manifest, fetch::Sources& sources, Original* original) {
  Draft draft(manifest, sources);
  draft.original = original;
  add_contents(draft);
  if (environment("SOURCE_DATE_EPOCH")) forget_times(draft.tree);
  if (original != nullptr) put_original_underneath(draft);
  add_kernel(draft);
  add_tools(draft);
  follow_libraries(draft);
  add_modules(draft);
  find_packages(draft);
  // An index that came with a layer is about another image.
  const bool has_index = manifest.with_perf_tools() || draft.tree.read(symbols::kIndexPath);
  if (manifest.needs_symbols || has_index) {
    split_symbols(draft);
    add_kernel_symbols(draft);
  }
  if (has_index) write_index(draft);
  if (original != nullptr) settle_additions(draft);
  return std::move(static_cast<Resolved&>(draft));
}

}  // namespace pack::assemble
