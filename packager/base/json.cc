#include "base/json.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"

namespace pack::inline base {
namespace {

// Copying and printing recurse, so unbounded nesting would overflow the stack.
constexpr int64_t kDeepest = 100;

// The parser's own callback could tell, but makes it quadratic in the length of a list.
int64_t depth_of(std::string_view text) {
  int64_t depth = 0;
  int64_t deepest = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '[' || text[i] == '{') deepest = std::max(deepest, ++depth);
    if (text[i] == ']' || text[i] == '}') --depth;
    if (text[i] != '"') continue;
    for (++i; i < text.size() && text[i] != '"'; ++i) {
      if (text[i] == '\\') ++i;
    }
  }
  return deepest;
}

}  // namespace

Json::Json() : value_(std::make_shared<Value>()) {}
Json::Json(bool value) : value_(std::make_shared<Value>(value)) {}
Json::Json(int value) : value_(std::make_shared<Value>(value)) {}
Json::Json(unsigned value) : value_(std::make_shared<Value>(value)) {}
Json::Json(uint64_t value) : value_(std::make_shared<Value>(value)) {}
Json::Json(double value) : value_(std::make_shared<Value>(value)) {}
Json::Json(const char* value) : value_(std::make_shared<Value>(value)) {}
Json::Json(const std::string& value) : value_(std::make_shared<Value>(value)) {}
Json::Json(const std::vector<std::string>& values) : value_(std::make_shared<Value>(values)) {}

Json Json::object(std::initializer_list<std::pair<const char*, Json>> members) {
  Json json(std::make_shared<Value>(Value::object()), "");
  // An ordered object that grows copies all that it holds.
  json.value_->get_ref<Value::object_t&>().reserve(std::max<size_t>(members.size(), 8));
  for (const auto& [key, value] : members) (*json.value_)[key] = *value.value_;
  return json;
}

Json Json::array(std::initializer_list<Json> items) {
  Json json(std::make_shared<Value>(Value::array()), "");
  for (const Json& item : items) json.push(item);
  return json;
}

Json Json::parse(std::string_view raw, const std::string& name) {
  const std::string text = decode_text(raw, name);
  if (depth_of(text) > kDeepest)
    fail("past-limit", "{} nests more than {} levels deep", name, kDeepest);
  try {
    return {std::make_shared<Value>(Value::parse(text)), name};
  } catch (const Value::exception& error) {
    const std::string_view what = error.what();
    fail("bad-json", "{} is not valid JSON: {}", name, what.substr(what.find("] ") + 2));
  }
}

Json Json::parse_versioned(std::string_view raw, const std::string& name, uint64_t newest) {
  Json json = parse(raw, name);
  const uint64_t version = json["version"].number();
  if (version == 0) fail("bad-json", "{} has no `version`, so pack did not write it", name);
  if (version > newest) {
    fail("newer-format",
         "{} has format version {}, and this pack reads up to {}\n  use a newer pack", name,
         version, newest);
  }
  return json;
}

std::string Json::dump() const {
  return value_->dump(2, ' ', false, Value::error_handler_t::replace) + "\n";
}

std::string Json::dump_line() const {
  return value_->dump(-1, ' ', false, Value::error_handler_t::replace);
}

void Json::set(const std::string& key, const Json& value) {
  expect(value_->is_object(), "an object");
  (*value_)[key] = *value.value_;
}

void Json::push(const Json& value) {
  value_->push_back(*value.value_);
}

bool Json::expect(bool matches, std::string_view kind) const {
  if (!matches && !is_null()) {
    const std::string found =
        fmt::format("{} {}", value_->is_structured() ? "an" : "a", value_->type_name());
    fail("bad-json", "{} should be {}, but is {}", name_, kind,
         value_->is_number() ? dump_line() : found);
  }
  return matches;
}

Json Json::operator[](const std::string& key) const {
  std::string name = name_ + ": " + key;
  if (!expect(value_->is_object(), "an object") || !value_->contains(key)) {
    return {std::make_shared<Value>(), std::move(name)};
  }
  return {std::shared_ptr<Value>(value_, &value_->at(key)), std::move(name)};
}

bool Json::is_null() const {
  return value_->is_null();
}

bool Json::is_object() const {
  return value_->is_object();
}

bool Json::is_array() const {
  return value_->is_array();
}

std::string Json::text() const {
  return expect(value_->is_string(), "a string") ? value_->get<std::string>() : "";
}

uint64_t Json::number() const {
  return expect(value_->is_number_unsigned(), "a whole number") ? value_->get<uint64_t>() : 0;
}

bool Json::flag() const {
  return expect(value_->is_boolean(), "true or false") && value_->get<bool>();
}

std::vector<Json> Json::items() const {
  std::vector<Json> items;
  if (!expect(value_->is_array(), "a list")) return items;
  for (Value& item : *value_) {
    items.push_back(
        {std::shared_ptr<Value>(value_, &item), fmt::format("{}[{}]", name_, items.size())});
  }
  return items;
}

std::vector<std::string> Json::keys() const {
  std::vector<std::string> keys;
  if (!expect(value_->is_object(), "an object")) return keys;
  for (auto it = value_->begin(); it != value_->end(); ++it) keys.push_back(it.key());
  return keys;
}

std::vector<std::string> Json::texts() const {
  std::vector<std::string> texts;
  for (const Json& item : items()) texts.push_back(item.text());
  return texts;
}

}  // namespace pack::inline base
