#include "formats/yaml/yaml.h"

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <array>
#include <map>
#include <sstream>

#include "base/shipped.h"

namespace pack::inline formats {
namespace {

using Kind = Node::Kind;

// What aliases may add to a document, counted in bytes of memory.
constexpr size_t kAliasBudget = 64 * kMiB;
constexpr size_t kDeepestNesting = 64;
constexpr std::string_view kNoBreakSpace = "\xC2\xA0";
constexpr const char* kBackslashCure =
    "inside double quotes a backslash escapes: use / in paths, or single quotes";

const char* describe(Kind kind) {
  constexpr std::array kWords{"empty", "a single value", "a list", "a map of keys"};
  return kWords.at(static_cast<size_t>(kind));
}

void expect(const Node& node, Kind kind) {
  if (node.kind == kind || (node.is_null() && kind != Kind::scalar)) return;
  const char* cure = "";
  if (kind == Kind::scalar) {
    cure =
        "\n  give it a value; put quotes around one that has `: `, `#`, `[` or `{`, or is `null`";
  }
  if (kind == Kind::list) cure = "\n  start each item on a line of its own with `- `";
  if (kind == Kind::map) cure = "\n  write `key: value`, with a space after the colon";
  fail_at(node.origin, "bad-manifest", "{} should be {}, but is {}{}",
          node.key.empty() ? "this" : "`" + node.key + "`", describe(kind), describe(node.kind),
          cure);
}

size_t weight_of(const Node& node) {
  size_t weight = sizeof node + node.scalar.size();
  for (const Node& child : node.children) weight += weight_of(child);
  return weight;
}

class Builder final : public YAML::EventHandler {
 public:
  explicit Builder(std::string file) : file_(std::move(file)) {}
  Node take() { return std::move(document_); }

  void OnDocumentStart(const YAML::Mark& /*mark*/) override {}
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    add(make(Kind::null, mark), anchor);
  }
  void OnScalar(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                const std::string& value) override {
    Node node = make(Kind::scalar, mark);
    // yaml-cpp turns the escapes \_ and \N into bytes that are not UTF-8.
    if (!is_utf8(value))
      fail_at(node.origin, "bad-yaml", "this escape is not supported\n  {}", kBackslashCure);
    node.scalar = value;
    add(std::move(node), anchor);
  }
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const Origin origin = make(Kind::null, mark).origin;
    const auto it = anchors_.find(anchor);
    if (it == anchors_.end())
      fail_at(origin, "bad-yaml", "this alias is inside the value that it names");
    charge(it->second, origin);
    add(it->second, YAML::NullAnchor);
  }
  void OnSequenceStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    open(make(Kind::list, mark), anchor);
  }
  void OnMapStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    open(make(Kind::map, mark), anchor);
  }
  void OnSequenceEnd() override { close(); }
  void OnMapEnd() override { close(); }

 private:
  struct Open {
    Node node;
    YAML::anchor_t anchor;
    std::optional<Node> key{};
    // The maps named by `<<`.
    std::vector<Node> defaults{};
  };

  Node make(Kind kind, const YAML::Mark& mark) const {
    return {.kind = kind, .origin = {file_, mark.line + 1}};
  }

  void charge(const Node& copy, const Origin& origin) {
    spent_ += weight_of(copy);
    if (spent_ <= kAliasBudget) return;
    fail_at(origin, "past-limit",
            "YAML aliases expand this file beyond {}\n  use `vars` or `extends` for what repeats",
            human_size(kAliasBudget));
  }

  void open(Node node, YAML::anchor_t anchor) {
    if (open_.size() >= kDeepestNesting)
      fail_at(node.origin, "past-limit", "values nest too deeply here");
    open_.push_back({std::move(node), anchor});
  }

  void close() {
    Open done = std::move(open_.back());
    open_.pop_back();
    for (const Node& defaults : done.defaults) {
      for (const Node& member : defaults.members()) {
        if (done.node.find(member.key) == nullptr) done.node.children.push_back(member);
      }
    }
    add(std::move(done.node), done.anchor);
  }

  void add(Node node, YAML::anchor_t anchor) {
    node.key.clear();
    if (anchor != YAML::NullAnchor) {
      charge(node, node.origin);
      anchors_[anchor] = node;
    }
    if (open_.empty()) {
      if (node.is_null()) return;
      if (!document_.is_null()) {
        fail_at(node.origin, "bad-yaml",
                "a second YAML document starts here\n  remove the `---` before it");
      }
      document_ = std::move(node);
    } else if (Open& parent = open_.back(); parent.node.kind == Kind::list) {
      parent.node.children.push_back(std::move(node));
    } else if (const std::optional<Node> key = std::exchange(parent.key, std::nullopt)) {
      add_member(parent, *key, std::move(node));
    } else {
      parent.key = std::move(node);
    }
  }

  static void add_member(Open& parent, const Node& key, Node value) {
    value.key = key.text();
    value.origin = key.origin;
    if (contains(value.key, kNoBreakSpace)) {
      fail_at(key.origin, "bad-yaml",
              "this line has a no-break space, as copied from a web page\n"
              "  replace it with a plain space");
    }
    if (value.key == "<<") {
      parent.defaults = value.one_or_many();
    } else if (const Node* first = parent.node.find(value.key)) {
      fail_at(key.origin, "bad-manifest",
              "`{}` is repeated: line {} has it too\n"
              "  keep one, or start a new list item with `- `",
              value.key, first->origin.line);
    } else {
      parent.node.children.push_back(std::move(value));
    }
  }

  std::string file_;
  Node document_;
  std::vector<Open> open_;
  std::map<YAML::anchor_t, Node> anchors_;
  size_t spent_ = 0;
};

const char* syntax_cure(std::string_view line) {
  if (contains(line, "\t")) return "indent with spaces, not tabs";
  if (contains(line, kNoBreakSpace)) return "replace the no-break space with a plain one";
  if (contains(line, "${")) {
    return "inside [...] or {...}, put quotes around a value that has ${NAME}";
  }
  if (contains(line, "\\")) return kBackslashCure;
  if (contains(line, "*")) return "put quotes around a value that starts with *";
  return "check the indentation, quotes and brackets here and just above";
}

}  // namespace

const std::string& Node::text() const {
  expect(*this, Kind::scalar);
  return scalar;
}

const std::vector<Node>& Node::items() const {
  expect(*this, Kind::list);
  return children;
}

const std::vector<Node>& Node::members() const {
  expect(*this, Kind::map);
  return children;
}

const Node* Node::find(std::string_view name) const {
  const auto it = std::ranges::find(members(), name, &Node::key);
  return it == children.end() ? nullptr : &*it;
}

const Node& Node::at(std::string_view name) const {
  const Node* member = find(name);
  if (member == nullptr) fail_at(origin, "bad-manifest", "`{}` is missing here\n  add it", name);
  return *member;
}

std::vector<Node> Node::one_or_many() const {
  return kind == Kind::list || is_null() ? children : std::vector<Node>{*this};
}

Strings Node::texts(std::string_view name) const {
  Strings found;
  if (const Node* member = find(name)) {
    for (const Node& item : member->one_or_many()) found.push_back(item.text());
  }
  return found;
}

void Node::allow_keys(const Strings& known) const {
  for (const Node& member : members()) {
    if (has(known, member.key)) continue;
    if (has(known, member.key.substr(0, member.key.find(':')))) {
      fail_at(member.origin, "bad-manifest", "unknown key `{}`\n  put a space after the colon",
              member.key);
    }
    fail_at(member.origin, "bad-manifest", "unknown key `{}`{}", member.key,
            suggest(member.key, known));
  }
}

Node parse_yaml(std::string_view raw, const std::string& file) {
  std::string text = decode_text(raw, file);
  // Otherwise a block of text at the very end would depend on the editor's habits.
  if (!text.ends_with('\n')) text += '\n';
  Builder builder(file);
  try {
    std::istringstream stream(text);
    YAML::Parser parser(stream);
    // A stray comma makes yaml-cpp report empty documents without end.
    for (int documents = 0; parser.HandleNextDocument(builder); ++documents) {
      if (documents > 100)
        fail_at({file}, "bad-yaml", "this is not valid YAML\n  look for a stray comma");
    }
  } catch (const YAML::Exception& error) {
    const std::vector<std::string_view> lines = split(text, '\n');
    const int line = std::clamp(error.mark.line, 0, static_cast<int>(lines.size()) - 2);
    fail_at({file, line + 1}, "bad-yaml", "this is not valid YAML: {}\n  {}", error.msg,
            syntax_cure(lines[static_cast<size_t>(line)]));
  }
  Node document = builder.take();
  if (document.is_null()) document.origin = {file, 1};
  return document;
}

Node parse_shipped_yaml(const std::string& path) {
  return parse_yaml(find_shipped(path).value_or(Bytes()).view(),
                    std::string(kShippedPrefix) + path);
}

void merge(Node& base, const Node& over) {
  if (over.is_null() && !base.is_null()) return;
  if (base.kind != over.kind || over.kind == Kind::scalar) {
    base = over;
    return;
  }
  for (const Node& child : over.children) {
    const auto twin = over.is_map() ? std::ranges::find(base.children, child.key, &Node::key)
                                    : base.children.end();
    if (twin == base.children.end()) {
      base.children.push_back(child);
    } else {
      merge(*twin, child);
    }
  }
}

}  // namespace pack::inline formats
