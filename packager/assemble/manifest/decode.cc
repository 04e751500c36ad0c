#include "assemble/manifest/decode.h"

#include <algorithm>
#include <locale>

#include "base/files.h"
#include "base/hash.h"
#include "base/log.h"

namespace pack::assemble {
namespace {

// The keys of a manifest, each with the shape of its value. NAME stands for any key, and a list may
// also be written as its one item.
constexpr std::string_view kManifestShape = R"(
name: text
arch: text
init: text
compression: text
version: text
extends: [text]
vars: {NAME: text}
apt: archives
sysroot: [source]
kernel: {from: text, sha256: text, path: text, module-layout: text, modules: [text],
         require: [text], image: source, config: source, debug: source, module-tree: source,
         firmware: [source]}
contents: entries
tools: {NAME: source}
symbols: {guest: text, kernel: text, search: [source]}
limits: {image: text, unpacked: text}
igvm: {memory: text, igvmfilegen: text, manifest: source, resources: {NAME: text}}
checks: {allow: [text]}
boot: {own-init: text, ready: text, append: text, disk: [text], forward: [text], get: [text],
       qemu-arg: [text], memory: text, cpus: text, timeout: text, kernel: text}
features: {NAME: feature}
)";

struct ContentForm {
  std::string key;
  Content::Kind kind;
  Strings other_keys;
};

const std::vector<ContentForm>& content_forms() {
  using Kind = Content::Kind;
  static const std::vector<ContentForm> forms{
      {"overlay", Kind::overlay, {"sha256", "path", "uid", "gid"}},
      {"tree", Kind::tree, {"from", "sha256", "path", "mode", "uid", "gid"}},
      {"rootfs-config", Kind::rootfs_config, {"merge"}},
      {"layer", Kind::layer, {"sha256", "path", "if-set", "merge"}},
      {"program", Kind::program, {"from", "sha256", "path", "debug", "mode", "uid", "gid"}},
      {"file", Kind::file, {"text", "from", "sha256", "path", "debug", "mode", "uid", "gid"}},
      {"dir", Kind::dir, {"mode", "uid", "gid"}},
      {"symlink", Kind::symlink, {"to", "uid", "gid"}},
      {"node", Kind::node, {"device", "mode", "uid", "gid"}},
      {"remove", Kind::remove, {}},
  };
  return forms;
}

const ContentForm& form_of(const Node& item) {
  const ContentForm* found = nullptr;
  Strings kinds;
  Strings all_keys;
  for (const ContentForm& form : content_forms()) {
    kinds.push_back(form.key);
    add_once(all_keys, form.key);
    for (const std::string& key : form.other_keys) add_once(all_keys, key);
    if (item.find(form.key) == nullptr) continue;
    if (found != nullptr) {
      fail_at(item.origin, "bad-manifest",
              "this entry is both a `{}` and a `{}`\n  start each entry with `- `", found->key,
              form.key);
    }
    found = &form;
  }
  if (found != nullptr) return *found;
  item.allow_keys(all_keys);
  fail_at(item.origin, "bad-manifest",
          "this entry does not say what it is\n  give it one of: {}\n"
          "  if it goes on with the entry above, leave out its `- `",
          join(kinds, ", "));
}

void validate_source(const Node& node) {
  if (!node.is_map()) {
    node.text();
    return;
  }
  node.allow_keys({"from", "sha256", "path"});
  node.at("from");
  for (const Node& member : node.members()) member.text();
}

void validate_content(const Node& item) {
  if (item.kind == Node::Kind::scalar) {
    fail_at(item.origin, "bad-manifest",
            "this entry should be a map of keys, but is a single value\n"
            "  write it like `- {{program: /usr/bin/app, from: app}}`, with a space after each "
            "colon");
  }
  const ContentForm& form = form_of(item);
  Strings keys = form.other_keys;
  keys.push_back(form.key);
  item.allow_keys(keys);
  for (const Node& member : item.members()) {
    if (member.key == "debug") {
      validate_source(member);
    } else {
      member.text();
    }
  }
}

Strings keys_of(const Node& map) {
  Strings keys;
  for (const Node& member : map.members()) keys.push_back(member.key);
  return keys;
}

void validate(Node& value, const Node& shape) {
  if (shape.is_map()) {
    if (shape.find("from") != nullptr && value.kind == Node::Kind::scalar) {
      fail_at(value.origin, "bad-manifest",
              "`{0}` should be a map of keys, but is a single value\n"
              "  write `{0}: {{from: SOURCE}}`",
              value.key);
    }
    const Node* any = shape.find("NAME");
    value.allow_keys(keys_of(any != nullptr ? value : shape));
    for (Node& member : value.children) {
      validate(member, any != nullptr ? *any : shape.at(member.key));
    }
  } else if (shape.kind == Node::Kind::list) {
    value.children = value.one_or_many();
    value.kind = Node::Kind::list;
    for (Node& item : value.children) validate(item, shape.children[0]);
  }
  if (shape.scalar == "text") value.text();
  if (shape.scalar == "source") validate_source(value);
  if (shape.scalar == "entries") std::ranges::for_each(value.items(), validate_content);
  if (shape.scalar == "archives") {
    // One archive stays a map, so that `extends` merges it by key.
    static const Node archives = parse_yaml(
        "[{suite: text, mirror: text, keyring: text, components: [text]}]", "the shape of `apt`");
    validate(value, value.kind == Node::Kind::list ? archives : archives.children[0]);
  }
  if (shape.scalar == "feature") validate_manifest(value, {"version", "features"});
}

class Decoder {
 public:
  explicit Decoder(Manifest& manifest) : manifest_(manifest), variables_(manifest.variables) {}

  void decode(const Node& document) {
    set(manifest_.name, document, "name", parse_name);
    set(manifest_.arch, document, "arch", parse_arch);
    set(manifest_.compression, document, "compression", Compression::parse);
    if (const Node* init = document.find("init")) {
      manifest_.init = {parse(*init, [](const std::string& t) { return ImagePath(t).str(); }),
                        init->origin};
    }
    manifest_.sysroot = sources(document, "sysroot");
    for (const Node& item : section(document, "contents").children) {
      if (is_wanted(item)) manifest_.contents.push_back(content(item));
    }
    for (const Node& tool : section(document, "tools").children) decode_tool(tool);
    if (const Node& apt = section(document, "apt"); !apt.children.empty()) {
      for (const Node& archive : apt.one_or_many()) decode_apt(archive);
    }
    if (const Node& kernel = section(document, "kernel"); !kernel.children.empty()) {
      manifest_.kernel = kernel_spec(kernel);
    }
    const Node& symbols = section(document, "symbols");
    choose(manifest_.guest_symbols, symbols, "guest", {"none", "names", "full", "keep"});
    choose(manifest_.kernel_symbols, symbols, "kernel", {"names", "full"});
    manifest_.symbol_search = sources(symbols, "search");
    set(manifest_.limits.image, section(document, "limits"), "image", parse_size);
    set(manifest_.limits.unpacked, section(document, "limits"), "unpacked", parse_size);
    manifest_.allowed_failures = located(section(document, "checks"), "allow");
    for (const Node& setting : section(document, "boot").children) decode_boot(setting);

    const Node& igvm = section(document, "igvm");
    manifest_.igvm.manifest = optional_source(igvm, "manifest");
    choose(manifest_.igvm.memory, igvm, "memory", {"auto", "fixed"});
    if (const Node* program = igvm.find("igvmfilegen")) {
      const fs::path file = host_path(*program);
      manifest_.igvm.igvmfilegen = is_file(file) ? fs::absolute(file).native() : text(*program);
    }
    for (const Node& resource : section(igvm, "resources").children) {
      manifest_.igvm.resources[resource.key] = {host_path(resource), resource.origin};
    }
  }

 private:
  static const Node& section(const Node& parent, std::string_view key) {
    static const Node empty;
    const Node* node = parent.find(key);
    return node != nullptr ? *node : empty;
  }

  static std::string parse_name(const std::string& text) {
    if (text.empty() || text == "." || text == ".." || contains(text, "/")) {
      fail("bad-value", "`{}` cannot name a directory under out/\n  choose a name without a slash",
           text);
    }
    return text;
  }

  std::string text(const Node& node) const { return variables_.expand(node.text(), node.origin); }
  std::string host_path(const Node& node) const {
    return variables_.expand_path(node.text(), node.origin);
  }

  template <typename Parse>
  std::invoke_result_t<Parse, std::string> parse(const Node& node, Parse parser) const {
    return blame(node.origin, [&] { return parser(text(node)); });
  }

  template <typename Field, typename Parse>
  void set(Field& field, const Node& parent, std::string_view key, Parse parser) const {
    if (const Node* node = parent.find(key)) field = parse(*node, parser);
  }

  void set_text(std::string& field, const Node& parent, std::string_view key) const {
    if (const Node* node = parent.find(key)) field = text(*node);
  }

  // `names` are in the order of the enumeration.
  template <typename Enum>
  void choose(Enum& field, const Node& parent, std::string_view key, const Strings& names) const {
    set(field, parent, key, [&](const std::string& name) {
      return static_cast<Enum>(index_among(names, name, fmt::format("`{}`", key)));
    });
  }

  std::vector<Located> located(const Node& parent, std::string_view key) const {
    std::vector<Located> items;
    for (const Node& item : section(parent, key).children) {
      items.push_back({text(item), item.origin});
    }
    return items;
  }

  // The source under `key`, with the `sha256` and `path` that stand beside it.
  Source source_in(const Node& holder, std::string_view key) const {
    const Node& node = holder.at(key);
    Source source = Source::parse(node.text(), node.origin, variables_);
    set_text(source.member, holder, "path");
    set(source.sha256, holder, "sha256", [](const std::string& typed) {
      std::string hash;
      for (const char c : typed) hash += std::tolower(c, std::locale::classic());
      if (hash.size() != 64 || !is_hex(hash)) {
        fail("bad-value",
             "`{}` is not a SHA-256\n  give the 64 hexadecimal digits that `sha256sum` prints",
             hash);
      }
      return hash;
    });
    return source;
  }

  Source source(const Node& node) const {
    return node.is_map() ? source_in(node, "from")
                         : Source::parse(node.text(), node.origin, variables_);
  }

  std::optional<Source> optional_source(const Node& parent, std::string_view key) const {
    const Node* node = parent.find(key);
    return node != nullptr ? std::optional(source(*node)) : std::nullopt;
  }

  std::vector<Source> sources(const Node& parent, std::string_view key) const {
    std::vector<Source> found;
    for (const Node& item : section(parent, key).children) found.push_back(source(item));
    return found;
  }

  static Entry node_entry(const std::string& device) {
    const Strings parts = words(device);
    if (parts.size() == 3) return parse_device(parts[0], parts[1], parts[2]);
    if (device != "p" && device != "s") {
      fail("bad-value",
           "`{}` is not a device\n  write `c MAJOR MINOR`, `b MAJOR MINOR`, `p` for a pipe or `s` "
           "for a socket",
           device);
    }
    Entry entry;
    entry.type = device == "p" ? EntryType::fifo : EntryType::socket;
    return entry;
  }

  bool is_wanted(const Node& item) const {
    const Node* condition = item.find("if-set");
    if (condition == nullptr) return true;
    const std::string variable = text(*condition);
    if (!variables_.find(variable).value_or("").empty()) return true;
    warn_at(item.origin, "layer-left-out", "{} is not set, so the layer {} is left out", variable,
            item.at("layer").text());
    return false;
  }

  Content content(const Node& item) const {
    using Kind = Content::Kind;
    const ContentForm& form = form_of(item);
    Content content;
    content.kind = form.kind;
    content.origin = item.origin;
    if (form.kind == Kind::overlay || form.kind == Kind::layer ||
        form.kind == Kind::rootfs_config) {
      content.from = source_in(item, form.key);
      choose(content.merge, item, "merge", {"layering", "kernel"});
    } else {
      set(content.path, item, form.key, [](const std::string& path) {
        if (trim(path).empty()) fail("bad-path", "the path is empty");
        return ImagePath(path);
      });
      if (form.kind == Kind::tree || item.find("from") != nullptr) {
        content.from = source_in(item, "from");
      }
    }
    if (!content.from && (item.find("path") != nullptr || item.find("sha256") != nullptr)) {
      fail_at(item.origin, "bad-manifest",
              "`path` and `sha256` describe a source, and there is none\n  add `from`");
    }
    const Node* debug = item.find("debug");
    content.trusts_sibling = debug != nullptr && !debug->is_map() && debug->text() == "sibling";
    if (!content.trusts_sibling) content.debug = optional_source(item, "debug");
    if (const Node* literal = item.find("text")) content.text = literal->text();
    if (form.kind == Kind::file && content.text.has_value() == content.from.has_value()) {
      fail_at(item.origin, "bad-manifest",
              "a `file` takes either `text` or `from`\n  for an empty file, write `text: \"\"`");
    }
    if (form.kind == Kind::dir) content.special = Entry::dir();
    if (form.kind == Kind::symlink) content.special = Entry::symlink(text(item.at("to")));
    if (form.kind == Kind::node) content.special = parse(item.at("device"), node_entry);
    set(content.mode, item, "mode", parse_mode);
    set(content.uid, item, "uid", parse_id);
    set(content.gid, item, "gid", parse_id);
    return content;
  }

  void decode_tool(const Node& tool) {
    const std::string choice = tool.is_map() ? "" : text(tool);
    if (choice == "none") return;
    manifest_.tools[tool.key] = {choice == "auto" ? std::nullopt : std::optional(source(tool)),
                                 tool.origin};
  }

  void decode_boot(const Node& setting) {
    const bool is_path = setting.key == "disk" || setting.key == "kernel";
    for (const Node& item : setting.one_or_many()) {
      blame(item.origin,
            [&] { manifest_.boot.add(setting.key, is_path ? host_path(item) : text(item)); });
    }
  }

  void decode_apt(const Node& apt) {
    fetch::AptArchive& settings = manifest_.apt.emplace_back();
    set_text(settings.suite, apt, "suite");
    set_text(settings.mirror, apt, "mirror");
    if (!settings.mirror.empty() && !contains(settings.mirror, ":")) {
      settings.mirror = host_path(apt.at("mirror"));
    }
    variables_.remember_secrets_in(settings.mirror);
    if (settings.mirror.starts_with("http") && contains(settings.mirror, ":") &&
        !contains(settings.mirror, "://")) {
      const Origin& place = apt.at("mirror").origin;
      fail_at(place, "bad-value", "`{}` is no URL\n  start it with https://", settings.mirror);
    }
    if (const Node* keyring = apt.find("keyring")) settings.keyring = host_path(*keyring);
    for (const Located& component : located(apt, "components")) {
      add_once(settings.components, component.text);
    }
  }

  fetch::KernelSpec kernel_spec(const Node& kernel) const {
    fetch::KernelSpec spec;
    spec.origin = kernel.origin;
    if (kernel.find("from") != nullptr) spec.from = source_in(kernel, "from");
    if (!spec.from && (kernel.find("path") != nullptr || kernel.find("sha256") != nullptr)) {
      fail_at(kernel.origin, "bad-manifest",
              "`path` and `sha256` describe a source, and there is none\n"
              "  name the kernel with `from`");
    }
    spec.image = optional_source(kernel, "image");
    spec.config = optional_source(kernel, "config");
    spec.debug = optional_source(kernel, "debug");
    spec.module_tree = optional_source(kernel, "module-tree");
    spec.firmware = sources(kernel, "firmware");
    spec.modules = located(kernel, "modules");
    spec.require = located(kernel, "require");
    choose(spec.module_layout, kernel, "module-layout", {"depmod", "ordered"});
    return spec;
  }

  Manifest& manifest_;
  const Variables& variables_;
};

}  // namespace

void validate_manifest(Node& document, const Strings& barred_keys) {
  static const Node whole = parse_yaml(kManifestShape, "the shape of a manifest");
  Node shape = whole;
  std::erase_if(shape.children, [&](const Node& member) { return has(barred_keys, member.key); });
  validate(document, shape);
}

void decode_manifest(const Node& document, Manifest& manifest) {
  Decoder(manifest).decode(document);
}

}  // namespace pack::assemble
