#include <sys/stat.h>

#include "assemble/passes/passes.h"
#include "base/log.h"
#include "fetch/host_root.h"
#include "formats/archive/file_kind.h"
#include "formats/disk/container.h"
#include "formats/image/layering.h"

namespace pack::assemble {
namespace {

using Kind = Content::Kind;

// As with chown, a file that gave the rights of its old owner does not give those of the new.
void set_owner(Entry& entry, const std::string& name, const Content& content, bool keeps_mode) {
  uint32_t bits = 0;
  if (entry.uid != 0 && content.uid.value_or(entry.uid) != entry.uid) bits |= S_ISUID;
  if (entry.gid != 0 && content.gid.value_or(entry.gid) != entry.gid) bits |= S_ISGID;
  if (entry.is_file() && keeps_mode && (entry.mode & bits) != 0) {
    warn_at(content.origin, "setuid-dropped",
            "{} gets another owner, and so is no longer setuid or setgid\n  if it should be, give "
            "it an entry with a `mode`",
            name);
    entry.mode &= ~bits;
  }
  entry.uid = content.uid.value_or(entry.uid);
  entry.gid = content.gid.value_or(entry.gid);
}

Entry with_attributes(Entry entry, const Content& content) {
  entry.mode = content.mode.value_or(entry.mode);
  set_owner(entry, content.path.str(), content, !content.mode);
  entry.origin = content.origin;
  return entry;
}

// With no `from`, it is the file that the image has already, or else the sysroot's.
FoundFile find_program_in_place(Draft& draft, const ImagePath& path) {
  if (const Entry* entry = draft.tree.follow(path.str()); entry != nullptr && entry->is_file()) {
    const Provenance* known = draft.provenance_of(*entry);
    FoundFile found = known != nullptr ? known->found : FoundFile{{}, path.str()};
    found.entry = *entry;
    return found;
  }
  std::optional<FoundFile> found;
  draft.sysroot->search(
      [&](const Root& root) { return (found = fetch::file_in(root, path.str())).has_value(); });
  if (found) return *found;
  fail("missing-from-sysroot",
       "{} is neither in the image nor in the sysroot\n  say where it is with `from`", path.str());
}

// A package may have a program on either side of a merged /usr.
Strings usual_places(const ImagePath& path) {
  const std::string& text = path.str();
  return {text, text.starts_with("/usr/") ? text.substr(4) : "/usr" + text};
}

void add_program(Draft& draft, const Content& content) {
  FoundFile file = content.from ? draft.sources.file(*content.from, usual_places(content.path))
                                : find_program_in_place(draft, content.path);
  const std::optional<ElfFile> elf = ElfFile::open(file.entry.data);
  if (has_elf_magic(file.entry.data) && (!elf || elf->is_truncated())) {
    fail("damaged-elf", "{} is cut short\n  copy or build it again", file.name);
  }
  if (!elf || !elf->is_loadable()) {
    fail("not-a-program",
         "{} is not an ELF program: it looks like {}\n  name the compiled and linked program; for "
         "other files, use `file:` with a `mode`",
         file.name, elf ? "an object or debug file" : describe_contents(file.entry.data.view()));
  }
  const bool compatible =
      draft.manifest.arch == Arch::x86_64 && elf->machine_name() == "32-bit x86";
  if (elf->arch() != draft.manifest.arch && !compatible) {
    fail("wrong-arch",
         "{} is for {}, but the image is for {}\n  set `arch`, or build the program for {}",
         file.name, elf->machine_name(), to_string(draft.manifest.arch),
         to_string(draft.manifest.arch));
  }
  if (content.from) file.entry.mode = 0755;
  // Hard links share their attributes, and these are meant for one name.
  if (content.mode || content.uid || content.gid) file.entry.link_group = 0;
  file.entry = with_attributes(file.entry, content);

  // A package knows where its libraries are.
  std::shared_ptr<fetch::Sysroot> libraries = draft.sysroot;
  if (content.from && content.from->kind == Source::Kind::apt) {
    std::vector<Source> places = draft.manifest.sysroot;
    places.push_back(*content.from);
    places.back().member.clear();
    libraries = std::make_shared<fetch::Sysroot>(draft.sources, places);
  }
  const Walk at = draft.tree.walk(content.path.str());
  draft.add_file(!content.from && at.found() ? at.path : content.path,
                 {file, content.debug, libraries, false, content.trusts_sibling});
}

void add_plain_file(Draft& draft, const Content& content) {
  FoundFile file =
      content.from ? draft.sources.file(*content.from)
                   : FoundFile{Entry::file(Bytes(content.text.value_or(""))), content.path.str()};
  file.entry = with_attributes(file.entry, content);
  draft.add_file(content.path, {file, content.debug, nullptr, false, content.trusts_sibling});
}

void add_content(Draft& draft, const Content& content) {
  const Walk at = draft.tree.walk(content.path.str(), false);
  if ((content.kind == Kind::file || content.kind == Kind::program) && at.found() &&
      draft.tree.has_children(at.path)) {
    warn_at(content.origin, "replaced",
            "{} was a directory, and this file replaces it with all that it held",
            content.path.str());
  }
  switch (content.kind) {
    case Kind::overlay:
    case Kind::tree:
      return add_tree(draft, content);
    case Kind::layer:
      return add_layer(draft, content);
    case Kind::rootfs_config:
      return add_rootfs_list(draft, content);
    case Kind::program:
      return add_program(draft, content);
    case Kind::file:
      return add_plain_file(draft, content);
    case Kind::dir:
    case Kind::symlink:
    case Kind::node: {
      Entry entry = content.special;
      if (content.kind == Kind::node) entry.mode = 0666;
      if (entry.type == EntryType::block) entry.mode = 0660;
      lay(draft.tree, content.path, with_attributes(entry, content));
      return;
    }
    case Kind::remove:
      if (remove_matching(draft.tree, content.path) == 0) {
        warn_at(content.origin, "nothing-removed", "nothing matches `remove: {}`",
                content.path.str());
      }
      return;
  }
}

}  // namespace

void add_tree(Draft& draft, const Content& content) {
  const Root root = draft.sources.root(*content.from);
  if (const auto package = draft.sources.package_of(root)) {
    draft.laid_packages.emplace_back(content.origin, *package);
  }
  Tree layer = fetch::read_all(*root, ImagePath());
  apply_whiteouts(draft.tree, content.path, layer);
  for (auto& [path, entry] : layer) {
    set_owner(entry, path.str(), content, true);
    entry.replaced.clear();
  }
  if (content.mode || content.uid || content.gid) {
    Entry top = draft.tree.load(ensure_directory(draft.tree, content.path.str(), content.origin));
    top.reason.clear();
    lay(draft.tree, content.path, with_attributes(top, content));
  }
  lay_tree(draft.tree, content.path, layer, content.origin);
}

void add_contents(Draft& draft) {
  for (const Content& content : draft.manifest.contents) {
    blame(content.origin, [&] { add_content(draft, content); });
  }
}

}  // namespace pack::assemble
