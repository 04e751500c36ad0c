#include "assemble/manifest/manifest.h"

#include <algorithm>

#include "assemble/manifest/decode.h"
#include "base/files.h"
#include "formats/archive/file_kind.h"

namespace pack::assemble {
namespace {

constexpr std::string_view kShippedFolder = "manifests/";
constexpr std::string_view kExtension = ".yaml";

std::string shipped_manifest_path(const std::string& name) {
  return fmt::format("{}{}{}{}", kShippedPrefix, kShippedFolder, name, kExtension);
}

Bytes read_manifest_file(const std::string& file) {
  if (!file.starts_with(kShippedPrefix)) return read_file(file);
  const std::optional<Bytes> text = find_shipped(file.substr(kShippedPrefix.size()));
  if (!text) fail("missing-file", "{} does not ship with pack", file);
  return *text;
}

void require_parent(const std::string& file, const std::string& typed) {
  if (file.starts_with(kShippedPrefix) || is_present(file)) return;
  const std::optional<std::string> meant = nearest(typed, shipped_manifests());
  require_input(file, meant ? fmt::format("for the one that ships with pack, write `{}`", *meant)
                            : "name a file, or a manifest that ships with pack, such as `base`");
}

// UTF-16 has NUL bytes too, and is of no known kind.
void refuse_binary(const Bytes& data, const std::string& file) {
  if (data.view().find('\0') == std::string_view::npos) return;
  const std::string kind = describe_contents(data.view());
  if (kind == "unknown data" || kind == "text") return;
  fail("not-text",
       "{} is not a manifest: it looks like {}\n  give an image to `pack inject`; for a program, "
       "write a manifest with a `program:` entry",
       file, kind);
}

void refuse_other_version(const Node& document) {
  const Node* version = document.find("version");
  if (version != nullptr && parse_number(version->text()) != kManifestVersion) {
    fail_at(version->origin, "newer-format",
            "this manifest has version {}, and this pack reads version {}\n"
            "  write `version: {}`, or use a newer pack",
            version->text(), kManifestVersion, kManifestVersion);
  }
}

// A source that names its own place must not keep the hash or member of the one it replaces.
void merge_piece(Node& base, const Node& over) {
  const auto forget_details = [](Node& old, const Node& replacement) {
    if (!old.is_map() || !replacement.is_map() || replacement.find("from") == nullptr) return;
    std::erase_if(old.children, [](const Node& n) { return n.key == "sha256" || n.key == "path"; });
  };
  for (Node& section : base.children) {
    const Node* twin = over.find(section.key);
    if (twin == nullptr || !twin->is_map() || !section.is_map()) continue;
    forget_details(section, *twin);
    for (Node& member : section.children) {
      if (const Node* replacement = twin->find(member.key)) forget_details(member, *replacement);
    }
  }
  merge(base, over);
}

// Reads a manifest and all that it extends into one document.
class Assembler {
 public:
  Assembler(const Variables& outside, Strings& files) : outside_(outside), files_(files) {}

  void add_file(const std::string& file, Node& merged) {
    std::error_code ignored;
    const std::string identity =
        file.starts_with(kShippedPrefix) ? file : fs::weakly_canonical(file, ignored).native();
    if (const auto first = std::ranges::find(open_identities_, identity);
        first != open_identities_.end()) {
      const Strings cycle(open_files_.begin() + (first - open_identities_.begin()),
                          open_files_.end());
      fail("bad-manifest", "`extends` goes round in a cycle: {} -> {}\n  remove one of these links",
           join(cycle, " -> "), file);
    }
    // Two parents may share a base, and its lists must not be appended twice.
    if (has(merged_identities_, identity)) return;

    const Bytes text = read_manifest_file(file);
    refuse_binary(text, file);
    Node document = parse_yaml(text.view(), file);
    if (!file.starts_with(kShippedPrefix)) files_.push_back(file);
    // Before the keys are checked: a newer version may have keys that we do not know.
    refuse_other_version(document);
    validate_manifest(document);

    open_identities_.push_back(identity);
    open_files_.push_back(file);
    add_piece(document, merged);
    open_files_.pop_back();
    open_identities_.pop_back();
    merged_identities_.push_back(identity);
  }

  void add_piece(const Node& piece, Node& merged) {
    if (const Node* parents = piece.find("extends")) {
      Node vars;
      if (const Node* inherited = merged.find("vars")) vars = *inherited;
      // What extends this piece wins here as it does everywhere.
      const Node outer = overriding_vars_;
      if (const Node* own = piece.find("vars")) overriding_vars_ = *own;
      if (outer.is_map()) merge(overriding_vars_, outer);
      if (overriding_vars_.is_map()) merge(vars, overriding_vars_);
      const Variables variables = outside_.with(&vars);
      for (const Node& parent : parents->items()) {
        std::string file = variables.expand_path(parent.text(), parent.origin);
        if (!is_file(file) && has(shipped_manifests(), parent.text())) {
          file = shipped_manifest_path(parent.text());
        }
        blame(parent.origin, [&] {
          require_parent(file, parent.text());
          add_file(file, merged);
        });
      }
      overriding_vars_ = outer;
    }
    merge_piece(merged, piece);
  }

 private:
  const Variables& outside_;
  Strings& files_;
  Node overriding_vars_;
  Strings open_files_;
  Strings open_identities_;
  Strings merged_identities_;
};

std::string locate_manifest(const std::string& file_or_name) {
  if (is_present(file_or_name) && !is_dir(file_or_name)) return file_or_name;
  if (file_or_name.starts_with(kShippedPrefix)) return file_or_name;
  const Strings shipped = shipped_manifests();
  if (has(shipped, file_or_name)) return shipped_manifest_path(file_or_name);
  if (is_dir(file_or_name))
    fail("bad-source", "{} is a directory\n  name the manifest file in it", file_or_name);
  Strings known = shipped;
  for (const char* ending : {".yaml", ".yml"}) {
    const fs::path other = fs::path(file_or_name).replace_extension(ending);
    if (is_file(other)) known.push_back(other.native());
  }
  fail("missing-file",
       "there is no manifest {}{}\n  name a file, or one of those that ship with pack: {}",
       file_or_name, did_you_mean(file_or_name, known), join(shipped, ", "));
}

}  // namespace

Strings shipped_manifests() {
  Strings names;
  for (const ShippedFile& file : shipped_files()) {
    const fs::path path(file.path);
    if (path.parent_path() / "" == kShippedFolder && path.extension() == kExtension) {
      names.push_back(path.stem());
    }
  }
  return names;
}

Manifest load_manifest(const std::string& file_or_name, const Strings& features,
                       const Definitions& definitions) {
  Manifest manifest;
  manifest.file = locate_manifest(file_or_name);
  manifest.name = fs::path(manifest.file).stem();
  const Variables outside(definitions, nullptr);
  Assembler assembler(outside, manifest.files);
  Node own;
  own.origin = {manifest.file, 1};
  assembler.add_file(manifest.file, own);
  if (own.find("version") == nullptr) {
    fail_at(own.origin, "bad-manifest",
            "`version` is missing\n  start the manifest with `version: {}`", kManifestVersion);
  }
  own.at("contents");

  // Built-in features go underneath, so what they set is only a default. The manifest's go on
  // top, in the order in which it declares them.
  Node merged;
  Strings known;
  const auto add_features = [&](const Node* declared) {
    if (declared == nullptr) return;
    for (const Node& feature : declared->members()) {
      add_once(known, feature.key);
      if (!has(features, feature.key)) continue;
      add_once(manifest.features, feature.key);
      assembler.add_piece(feature, merged);
    }
  };
  Node built_in = parse_shipped_yaml("manifests/builtin/features.yaml");
  validate_manifest(built_in);
  add_features(built_in.find("features"));
  merge_piece(merged, own);
  add_features(own.find("features"));
  for (const std::string& feature : features) {
    if (!has(known, feature)) {
      fail("unknown-feature", "{} has no feature `{}`{}", manifest.file, feature,
           suggest(feature, known));
    }
  }

  manifest.variables = outside.with(merged.find("vars"));
  decode_manifest(merged, manifest);
  // A level in the manifest is for everyday builds, unless the `release` feature itself sets it.
  if (has(features, "release")) {
    const Node* declared = own.find("features");
    const Node* release = declared != nullptr ? declared->find("release") : nullptr;
    if (release == nullptr || release->find("compression") == nullptr) {
      manifest.compression.level.reset();
    }
  }
  return manifest;
}

}  // namespace pack::assemble
