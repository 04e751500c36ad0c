#include "base/json_text.h"

namespace pack {
namespace {

void append_string(std::string& text, std::string_view value) {
  // With no early exit, this is vectorised.
  unsigned is_special = 0;
  for (const char c : value) is_special |= static_cast<int8_t>(c) < ' ' || c == '"' || c == '\\';
  if (is_special != 0) {
    text += Json(std::string(value)).dump_line();
  } else {
    text.reserve(text.size() + value.size() + 2);
    text.append(1, '"').append(value).append(1, '"');
  }
}

size_t closing_quote(std::string_view text, size_t opening) {
  for (size_t at = opening;;) {
    at = text.find('"', at + 1);
    const size_t backslashes = at - 1 - text.find_last_not_of('\\', at - 1);
    if (backslashes % 2 == 0) return at;
  }
}

bool closes(char c) {
  return c == '}' || c == ']';
}

}  // namespace

JsonText::JsonText(const char* value) {
  append_string(text_, value);
}

JsonText::JsonText(const std::string& value) {
  append_string(text_, value);
}

JsonText::JsonText(const std::vector<std::string>& values) : text_("[]") {
  for (const std::string& value : values) push(value);
}

JsonText JsonText::object(std::initializer_list<std::pair<const char*, JsonText>> members) {
  JsonText json;
  json.text_ = "{}";
  for (const auto& [key, value] : members) json.set(key, value);
  return json;
}

JsonText JsonText::array() {
  return std::vector<std::string>();
}

void JsonText::reopen() {
  text_.pop_back();
  if (text_.size() > 1) text_ += ',';
}

void JsonText::set(std::string_view key, const JsonText& value) {
  reopen();
  append_string(text_, key);
  text_.append(1, ':').append(value.text_).append(1, '}');
}

void JsonText::push(const JsonText& value) {
  reopen();
  text_.append(value.text_).append(1, ']');
}

std::string JsonText::dump() const {
  std::string result;
  result.reserve(2 * text_.size());
  std::string line_start = "\n";
  size_t copied = 0;
  const auto insert = [&](size_t at, std::string_view space) {
    result.append(text_, copied, at - copied).append(space);
    copied = at;
  };
  for (size_t i = 0; i < text_.size(); ++i) {
    const char c = text_[i];
    const bool opens = c == '{' || c == '[';
    if (c == '"') {
      i = closing_quote(text_, i);
    } else if (c == ':' || c == ',') {
      insert(i + 1, c == ':' ? std::string_view(" ") : line_start);
    } else if (opens && closes(text_[i + 1])) {
      ++i;
    } else if (opens) {
      insert(i + 1, line_start += "  ");
    } else if (closes(c)) {
      insert(i, line_start.erase(line_start.size() - 2));
    }
  }
  insert(text_.size(), "\n");
  return result;
}

}  // namespace pack
