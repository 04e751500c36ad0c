#include "assemble/manifest/rootfs_config.h"

#include <algorithm>
#include <array>

#include "base/log.h"

namespace pack::assemble {
namespace {

constexpr std::string_view kNameCharacters =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";

// Evaluates `#[cfg(any($A == "x", all($B != "y", ...)))]`.
class Condition {
 public:
  Condition(std::string_view line, const Variables& variables)
      : rest_(line), variables_(variables) {}

  bool holds() {
    for (const char* token : {"#[", "cfg", "("}) expect(token);
    const bool result = expression(0);
    for (const char* token : {")", "]"}) expect(token);
    if (!trim(rest_).empty()) complain("the end of the line");
    return result;
  }

 private:
  [[noreturn]] void complain(std::string_view wanted) const {
    fail("bad-rootfs-list",
         "in this condition, expected {} at `{}`\n"
         "  conditions are made of any(...), all(...), $VAR == \"x\" and $VAR != \"x\"",
         wanted, trim(rest_));
  }

  bool accept(std::string_view token) {
    rest_ = trim(rest_);
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) complain(fmt::format("`{}`", token));
  }

  bool expression(int depth) {
    if (depth > 64) complain("less nesting");
    const bool any = accept("any");
    if (any || accept("all")) {
      expect("(");
      bool result = !any;
      do {
        if (expression(depth + 1) == any) result = any;
      } while (accept(","));
      expect(")");
      return result;
    }
    const std::optional<std::string> left = term();
    const bool equal = accept("==");
    if (!equal && !accept("!=")) complain("`==` or `!=`");
    return (left == term()) == equal;
  }

  // An unset variable equals no string, not even the empty one.
  std::optional<std::string> term() {
    if (accept("$")) {
      const bool braced = accept("{");
      const std::string name(rest_.substr(0, rest_.find_first_not_of(kNameCharacters)));
      if (name.empty()) complain("a variable's name");
      rest_.remove_prefix(name.size());
      if (braced) expect("}");
      return variables_.find(name);
    }
    if (!accept("\"")) complain("a $VARIABLE or a \"string\"");
    std::string text(rest_.substr(0, rest_.find('"')));
    rest_.remove_prefix(text.size());
    expect("\"");
    return text;
  }

  std::string_view rest_;
  const Variables& variables_;
};

// Python's expandvars, which OpenHCL uses, also takes $NAME, and leaves it alone when it is unset.
std::string brace_variables(std::string_view text, const Variables& variables) {
  std::string result;
  for (size_t at = text.find('$'); at != std::string_view::npos; at = text.find('$')) {
    result += text.substr(0, at + 1);
    text.remove_prefix(at + 1);
    const std::string name(text.substr(0, text.find_first_not_of(kNameCharacters)));
    if (name.empty() || !variables.find(name)) continue;
    result += "{" + name + "}";
    text.remove_prefix(name.size());
  }
  return result.append(text);
}

// Splits at blanks. Double quotes, which gen_init_cpio lacks, let a path hold a space.
Strings split_fields(std::string_view line) {
  Strings fields;
  for (line = trim(line); !line.empty() && (fields.empty() || line[0] != '#'); line = trim(line)) {
    const bool quoted = line[0] == '"';
    const size_t end =
        quoted ? line.find('"', 1) : std::min(line.find_first_of(" \t"), line.size());
    if (end == std::string_view::npos) fail("bad-rootfs-list", "a quote is not closed");
    fields.emplace_back(quoted ? line.substr(1, end - 1) : line.substr(0, end));
    line.remove_prefix(quoted ? end + 1 : end);
  }
  return fields;
}

struct LineForm {
  std::string_view keyword;
  EntryType type;
  std::string_view usage;
  size_t mode_field;
  size_t fields;
};

constexpr auto kForms = std::to_array<LineForm>({
    {"file", EntryType::file, "NAME LOCATION MODE UID GID [HARD_LINK...]", 3, 6},
    {"dir", EntryType::dir, "NAME MODE UID GID", 2, 5},
    {"nod", EntryType::character, "NAME MODE UID GID c|b MAJOR MINOR", 2, 8},
    {"slink", EntryType::symlink, "NAME TARGET MODE UID GID", 3, 6},
    {"pipe", EntryType::fifo, "NAME MODE UID GID", 2, 5},
    {"sock", EntryType::socket, "NAME MODE UID GID", 2, 5},
});

bool looks_like_mode(std::string_view text) {
  return parse_number(text.substr(text.starts_with("0o") ? 2 : 0)).has_value();
}

const LineForm& form_of(const Strings& fields) {
  Strings keywords;
  for (const LineForm& form : kForms) {
    keywords.emplace_back(form.keyword);
    if (form.keyword != fields[0]) continue;
    const bool takes_more = form.type == EntryType::file;
    const bool fits = fields.size() == form.fields || (takes_more && fields.size() > form.fields);
    if (fits && looks_like_mode(fields[form.mode_field])) return form;
    fail("bad-rootfs-list",
         "this line does not fit `{} {}`\n  put double quotes around a path that has a space",
         form.keyword, form.usage);
  }
  fail("bad-rootfs-list", "unknown kind of entry `{}`{}", fields[0], suggest(fields[0], keywords));
}

RootfsLine parse_entry(std::string_view text, const Origin& origin, const Variables& variables,
                       bool like_script) {
  const Strings fields = split_fields(text);
  const LineForm& form = form_of(fields);
  const auto field = [&](size_t i) {
    return variables.expand(brace_variables(fields[i], variables), origin);
  };

  RootfsLine line;
  line.paths.emplace_back(field(1));
  line.entry.type = form.type;
  if (form.keyword == "nod") line.entry = parse_device(fields[5], fields[6], fields[7]);
  line.entry.mode = parse_mode(fields[form.mode_field]);
  if (form.type == EntryType::symlink)
    line.entry = Entry::symlink(like_script ? fields[2] : field(2));
  line.entry.uid = parse_id(fields[form.mode_field + 1]);
  line.entry.gid = parse_id(fields[form.mode_field + 2]);
  line.entry.origin = origin;
  if (form.type == EntryType::file) {
    line.from = Source::parse(brace_variables(fields[2], variables), origin, variables);
    for (size_t i = form.fields; i < fields.size(); ++i) line.paths.emplace_back(field(i));
  }
  return line;
}

}  // namespace

std::vector<RootfsLine> parse_rootfs_config(std::string_view raw, const std::string& file,
                                            const Variables& variables, bool like_script) {
  const std::string text = decode_text(raw, file);
  std::vector<RootfsLine> entries;
  Origin origin{file, 0};
  int guard_line = 0;
  bool wanted = true;
  for (const std::string_view untrimmed : split(text, '\n')) {
    ++origin.line;
    const std::string_view line = trim(untrimmed);
    if (line.starts_with("#[cfg")) {
      if (guard_line != 0) {
        fail_at(origin, "bad-rootfs-list",
                "this condition follows the one on line {} with no entry between them\n"
                "  join them with all(...)",
                guard_line);
      }
      guard_line = origin.line;
      wanted = blame(origin, [&] { return Condition(line, variables).holds(); });
    } else if (!line.empty() && line[0] != '#') {
      if (wanted) {
        entries.push_back(
            blame(origin, [&] { return parse_entry(line, origin, variables, like_script); }));
      }
      guard_line = 0;
      wanted = true;
    }
  }
  if (guard_line != 0) {
    constexpr const char* kUnused = "this condition has no entry after it\n  remove it";
    if (!like_script) fail_at({file, guard_line}, "bad-rootfs-list", "{}", kUnused);
    warn_at({file, guard_line}, "bad-rootfs-list", "{}", kUnused);
  }
  return entries;
}

}  // namespace pack::assemble
