#include "fetch/sources.h"

#include <sys/stat.h>

#include "base/hash.h"
#include "base/release.h"
#include "base/shipped.h"
#include "fetch/dependencies.h"
#include "fetch/download.h"
#include "fetch/git_info.h"
#include "fetch/host_root.h"
#include "formats/archive/file_kind.h"
#include "formats/disk/finished_image.h"
#include "formats/image/layering.h"

namespace pack::fetch {
namespace {

using Kind = Source::Kind;

void require_present(const Source& source) {
  struct stat status {};
  if (stat(source.location.c_str(), &status) == 0) return;
  if (errno != ENOENT) fail_errno("read", source.location);
  const fs::path path(source.location);
  if (is_present(path)) fail("missing-file", "{} is a symlink that leads nowhere", source.location);
  const fs::path directory = path.has_parent_path() ? path.parent_path() : ".";
  std::string hint =
      is_dir(directory) ? did_you_mean(path.filename().native(), list_directory(directory)) : "";
  if (contains(source.typed, "\\")) hint += "\n  separate directories with /, not \\";
  if (source.typed.starts_with('~')) hint += "\n  write ${HOME} for ~";
  if (source.typed.starts_with('$')) hint += "\n  write a variable with braces, as in ${HOME}";
  if (hint.empty() && source.origin.line == 0) {
    hint = "\n  give a path from the current directory, or `apt:NAME` for a package";
  }
  if (hint.empty()) {
    hint =
        "\n  a relative path starts at the file that holds it, or for -D at the current directory";
  }
  fail("missing-file", "{} does not exist{}", source.location, hint);
}

void require_hash(const Source& source, const std::string& shown, const Bytes& data) {
  if (source.sha256.empty()) return;
  const std::string found = sha256(data);
  if (found == source.sha256) return;
  fail("wrong-hash",
       "{} has the wrong SHA-256\n  expected: {}\n  found:    {}\n  if the new file is the right "
       "one, update `sha256`",
       shown, source.sha256, found);
}

ImagePath require_member(const FileSystem& root, const Source& source, EntryType type) {
  const Walk at = root.walk(source.member);
  if (at.found(type)) return at.path;
  fail("missing-file", "{} has no {} {}: {}{}", source.str(), to_string(type), source.member,
       at.obstacle(), at.found() ? "" : suggest(at.path.name(), root.list(at.path.parent().str())));
}

Remote remote_of_deb(const Bytes& deb, const Source& source) {
  ControlFields control = read_deb_control(deb, source.str());
  return {.source = "",
          .sha256 = sha256(deb),
          .package = control["Package"],
          .architecture = control["Architecture"]};
}

// A shipped file has no mode of its own.
uint32_t mode_for(const Bytes& data) {
  return data.view().starts_with("#!") || data.view().starts_with("\177ELF") ? 0755 : 0644;
}

}  // namespace

std::optional<FoundFile> file_in(const Root& root, const std::string& path) {
  const Walk at = root ? root->walk(path) : Walk();
  if (!at.found(EntryType::file)) return std::nullopt;
  FoundFile file{root->load(at.path), path, root, at.path};
  file.entry.link_group = 0;
  file.entry.modified.reset();
  return file;
}

Apt& Sources::apt() {
  if (apt_) return *apt_;
  for (const AptArchive& archive : apt_settings_) {
    if (!archive.keyring.empty()) context_.inputs.read(archive.keyring);
  }
  return apt_.emplace(apt_settings_, arch_, context_.cache, context_.offline);
}

std::string Sources::apt_scope() const {
  return std::string(trim(fmt::format("{} {}", names_of(arch_).debian, suites_of(apt_settings_))));
}

bool Sources::is_pinned(const Source& package) const {
  return context_.lock.is_locked() && context_.lock.pins(package.str(), apt_scope());
}

std::optional<Package> Sources::package_of(const Root& root) const {
  const auto control = controls_.find(root);
  if (control == controls_.end()) return std::nullopt;
  return debian_package(control->second, *root, "");
}

std::optional<Bytes> Sources::released_package(const Source& source) const {
  const std::optional<fs::path> file =
      release_file(fmt::format("{}/{}.deb", to_string(arch_), source.location));
  return file ? std::optional(read_file(*file)) : std::nullopt;
}

Bytes Sources::fetch_package(const Source& source) {
  const std::string scope = apt_scope();
  const std::optional<Remote> pin = context_.lock.required(source.str(), scope);
  std::optional<Bytes> deb = released_package(source);
  const bool will_do =
      deb && (pin ? pin->sha256 == sha256(*deb) : source.is_default && apt_settings_.empty());
  Remote remote = pin       ? *pin
                  : will_do ? remote_of_deb(*deb, source)
                            : apt().resolve(source.location);
  if (!will_do) deb = context_.cache.find_content(remote.sha256);
  if (!deb) {
    deb = apt().download(remote);
    // Lists that were still fresh can name a version that the archive has dropped since.
    if (!deb && !pin) deb = apt().download(remote = apt().resolve(source.location));
    if (!deb) {
      fail("not-in-cache",
           "{} {} is neither in the cache nor in the archive\n"
           "  point `apt.mirror` at a snapshot that has it, or build without --locked",
           remote.package, remote.version);
    }
    remote.sha256 = context_.cache.store_content(*deb);
  }
  remote.source = source.str();
  remote.scope = scope;
  remote.version = read_deb_control(*deb, source.str())["Version"];
  context_.lock.record(remote);
  context_.inputs.add_remote(remote);
  return *deb;
}

Bytes Sources::fetch_url(const Source& source) {
  const std::string shown = source.str();
  if (source.sha256.empty()) {
    fail("bad-source",
         "{} has no `sha256` beside it\n  a URL needs one, so that the build cannot change unseen",
         shown);
  }
  const Remote remote = remote_of_url(source.location, source.sha256);
  context_.lock.record(remote);
  std::optional<Bytes> data = context_.cache.find_content(source.sha256);
  if (!data) {
    if (context_.offline)
      fail("not-in-cache", "{} is not in the cache\n  build once without --offline", shown);
    data = download(source.location);
    require_hash(source, shown, *data);
    context_.cache.store_content(*data);
  }
  context_.inputs.add_remote(remote);
  return *data;
}

std::optional<Bytes> Sources::shipped_file(const Source& source) {
  // Programs ship once for each architecture.
  const bool is_program = source.location.starts_with("bin/");
  std::optional<Bytes> data =
      find_shipped(is_program ? to_string(arch_) + "/" + source.location : source.location);
  if (!data && is_program && find_shipped(to_string(host_arch()) + "/" + source.location)) {
    fail("no-guest-programs",
         "this pack was built without guest programs for {}\n"
         "  install gcc-{} (scripts/setup does), and build pack again",
         to_string(arch_), names_of(arch_).triplet);
  }
  if (data) context_.inputs.add_shipped(source.str(), *data);
  return data;
}

Bytes Sources::fetch_any(const Source& source) {
  if (source.kind == Kind::url) return fetch_url(source);
  if (source.kind == Kind::apt) return fetch_package(source);
  if (source.kind == Kind::git_info) return git_info(source.location, context_.inputs);
  if (source.kind == Kind::shipped) {
    if (const std::optional<Bytes> shipped = shipped_file(source)) return *shipped;
    fail("missing-file", "no file {} ships with pack", source.str());
  }
  require_present(source);
  if (is_dir(source.location))
    fail("bad-source", "{} is a directory\n  name a file in it", source.location);
  // Opening a named pipe that nobody writes to would hang.
  if (!is_file(source.location) && source.origin.line > 0 && source.location != "/dev/null") {
    fail("bad-source", "{} is not a regular file\n  for a device or a pipe, use `node:`",
         source.location);
  }
  return context_.inputs.read(source.location);
}

Bytes Sources::raw(const Source& source) {
  const std::string key = source.str() + " " + source.sha256;
  if (const auto known = fetched_.find(key); known != fetched_.end()) return known->second;
  return blame(source.origin, [&] {
    const Bytes data = fetch_any(source);
    require_hash(source, source.str(), data);
    return fetched_[key] = data;
  });
}

Root Sources::shipped_root(const Source& source) {
  auto tree = std::make_shared<Tree>();
  const std::string prefix = (fs::path(source.location) / "").native();
  for (const ShippedFile& file : shipped_files()) {
    if (!file.path.starts_with(prefix)) continue;
    const Bytes data = Bytes::borrow(file.data);
    context_.inputs.add_shipped(fmt::format("{}{}", kShippedPrefix, file.path), data);
    lay(*tree, ImagePath(file.path.substr(prefix.size())), Entry::file(data, mode_for(data)));
  }
  if (tree->size() == 0) fail("missing-file", "no directory {} ships with pack", source.str());
  return tree;
}

std::shared_ptr<Tree> Sources::image_root(const Source& source, const std::string& part) {
  const std::string name = source.str();
  std::vector<FinishedImage> images;
  if (source.kind == Kind::path && is_dir(source.location)) {
    context_.inputs.depend_on(source.location);
    images = images_in_directory(source.location, std::bind_front(&Inputs::read, &context_.inputs),
                                 part);
  } else {
    Bytes file = raw(source);
    const auto unwrap = [&] { return unwrap_archive(file, name); };
    // What is remote never changes under its hash, and xz is slow to unpack.
    if (source.kind != Kind::path && is_archive(file)) {
      const Bytes plain = context_.cache.find_or_make("unwrapped " + sha256(file), unwrap);
      if (is_tar(plain.view())) file = plain;
    }
    images = images_in_file(file, name, part);
    // That fails, unless it is a tarball with nothing in it.
    if (images[0].is_initrd() && !starts_like_initrd(images[0].bytes)) {
      return std::make_shared<Tree>(read_archive(unwrap(), name));
    }
  }
  const FinishedImage image = pick_image(std::move(images), arch_);
  if (image.kind == ImageKind::archive)
    return std::make_shared<Tree>(read_archive(image.bytes, name));
  return std::make_shared<Tree>(whole_tree(image.read(keep_all, {}), name));
}

Root Sources::whole_root(const Source& source) {
  Root& root = roots_[source.str() + " " + source.sha256];
  if (root) return root;
  if (source.kind == Kind::shipped) return root = shipped_root(source);
  Source place = source;
  std::string part;
  if (source.kind == Kind::path) std::tie(place.location, part) = split_image_name(source.location);
  const bool is_directory = source.kind == Kind::path && is_dir(place.location);
  if (is_directory && !source.sha256.empty()) {
    fail("bad-source", "{} is a directory, which has no SHA-256\n  remove `sha256`",
         source.location);
  }
  if (is_directory && part.empty() && !is_container_directory(source.location)) {
    auto host = std::make_shared<HostRoot>(source.location, context_.inputs);
    host->hide(context_.own_outputs);
    return root = host;
  }
  const std::shared_ptr<Tree> tree = image_root(place, part);
  if (is_directory || !is_deb(raw(place).view())) return root = tree;
  const ControlFields control = controls_[tree] = read_deb_control(raw(place), source.str());
  for (const std::string& name : source.kind == Kind::apt ? kernel_parts(control) : Strings()) {
    const Root files = whole_root(Source::parse("apt:" + name, source.origin));
    lay_tree(*tree, ImagePath(), read_all(*files, ImagePath()), {});
  }
  return root = tree;
}

Root Sources::root(const Source& source) {
  return blame(source.origin, [&]() -> Root {
    Root whole = whole_root(source);
    if (source.member.empty()) return whole;
    Root part =
        std::make_shared<Tree>(read_all(*whole, require_member(*whole, source, EntryType::dir)));
    if (controls_.contains(whole)) controls_[part] = controls_[whole];
    return part;
  });
}

bool Sources::has_members(const Source& source) {
  if (source.kind == Kind::shipped) {
    return !blame(source.origin, [&] { return shipped_file(source); });
  }
  if (source.kind == Kind::path &&
      (is_dir(source.location) || !split_image_name(source.location).second.empty())) {
    return true;
  }
  return is_archive(raw(source)) || holds_filesystem(raw(source));
}

FoundFile Sources::plain_file(const Source& source) {
  const Bytes data = raw(source);
  FoundFile found{Entry::file(data, mode_for(data)), source.str()};
  if (source.kind != Kind::path || !is_file(source.location)) return found;
  // Of the host's mode only "executable" counts: the rest tells the umask.
  const bool executable =
      (fs::status(source.location).permissions() & fs::perms::owner_exec) != fs::perms::none;
  found.entry.mode = executable ? 0755 : 0644;
  found.root = std::make_shared<HostRoot>("/", context_.inputs,
                                          context_.inputs.is_in_project(source.location));
  found.path = ImagePath(fs::canonical(source.location).native());
  return found;
}

// A path may run on into an archive, past the one folder that wraps its contents.
Source Sources::through_archive(const Source& source) {
  if (source.kind != Kind::path || is_present(source.location)) return source;
  fs::path archive(source.location);
  while (archive.has_relative_path() && !is_present(archive)) archive = archive.parent_path();
  Source inner = source;
  inner.location = archive;
  if (!is_file(archive) || !has_members(inner)) return source;
  inner.member = source.location.substr(inner.location.size());
  const Root root = whole_root(inner);
  const ImagePath top = top_of(*root, {});
  if (!root->walk(inner.member).found()) inner.member = top.relative() + inner.member;
  return inner;
}

bool Sources::exists(const Source& requested) {
  const Source source = through_archive(requested);
  if (source.kind != Kind::path) return true;
  return source.member.empty() ? is_file(source.location)
                               : whole_root(source)->walk(source.member).found();
}

FoundFile Sources::file(const Source& requested, const Strings& likely_members) {
  return blame(requested.origin, [&] {
    const Source source = through_archive(requested);
    if (source.member.empty() && source.kind != Kind::apt &&
        (likely_members.empty() || !has_members(source))) {
      return plain_file(source);
    }
    const Root whole = whole_root(source);
    if (!source.member.empty()) require_member(*whole, source, EntryType::file);
    for (const std::string& member :
         source.member.empty() ? likely_members : Strings{source.member}) {
      if (std::optional<FoundFile> found = file_in(whole, member)) {
        found->name = fmt::format("{} in {}", found->path.str(), source.str());
        return *found;
      }
    }
    for (const std::string& member : likely_members) {
      const Walk link = whole->walk(member, false);
      if (!link.found(EntryType::symlink)) continue;
      fail("missing-file",
           "in {}, {} is a symlink to {}, which another package has\n  take that file from its "
           "package, and add this as a `symlink:`",
           source.str(), member, whole->load(link.path).target);
    }
    fail("bad-source", "{} holds many files{}\n  add `path:` to pick one", source.str(),
         likely_members.empty() ? "" : ", but not " + likely_members[0]);
  });
}

std::vector<Source> Sources::dependencies(const Source& source) {
  std::vector<Source> found;
  if (source.kind != Kind::apt) return found;
  for (const auto& [name, version] : dependencies_of(read_deb_control(raw(source), source.str()))) {
    found.push_back(Source::parse("apt:" + name, source.origin));
  }
  return found;
}

Source Sources::follow_metapackage(const Source& source, const std::string& prefix) {
  if (source.kind != Kind::apt) return source;
  const std::string version = read_deb_control(raw(source), source.str())["Version"];
  for (Source dependency : dependencies(source)) {
    if (!dependency.location.starts_with(prefix)) continue;
    dependency.member = source.member;
    // A pinned metapackage means the package that was built with it.
    if (contains(source.location, "=")) dependency.location += "=" + version;
    return dependency;
  }
  return source;
}

}  // namespace pack::fetch
