#pragma once

#include <cstdint>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace pack::inline base {

// A JSON value whose objects keep their order. It hides nlohmann::json, whose header would triple
// the time to compile each file that reads or writes a document. Copies share their value.
class Json {
 public:
  // NOLINTBEGIN(*-explicit-*): documents are written as nested braces
  Json();
  Json(bool value);
  Json(int value);
  Json(unsigned value);
  Json(uint64_t value);
  Json(double value);
  Json(const char* value);
  Json(const std::string& value);
  Json(const std::vector<std::string>& values);
  template <typename Inner>
  Json(const std::optional<Inner>& value) : Json(value ? Json(*value) : Json()) {}
  // NOLINTEND(*-explicit-*)
  static Json object(std::initializer_list<std::pair<const char*, Json>> members = {});
  static Json array(std::initializer_list<Json> items = {});
  static Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

  // Takes a file as users save it. `name` is what errors call it, now and in the accessors.
  static Json parse(std::string_view raw, const std::string& name);
  // Parses one of pack's own formats, and refuses a `version` above `newest`.
  static Json parse_versioned(std::string_view raw, const std::string& name, uint64_t newest);
  // Bytes that are not UTF-8 become U+FFFD.
  std::string dump() const;
  std::string dump_line() const;

  // These copy the value.
  void set(const std::string& key, const Json& value);
  void push(const Json& value);

  // An absent member reads as null, and null as empty, 0 or false. Any other wrong type is an
  // error.
  Json operator[](const std::string& key) const;
  bool is_null() const;
  bool is_object() const;
  bool is_array() const;
  std::string text() const;
  uint64_t number() const;
  bool flag() const;
  std::vector<Json> items() const;
  std::vector<std::string> keys() const;
  std::vector<std::string> texts() const;

 private:
  using Value = nlohmann::ordered_json;
  Json(std::shared_ptr<Value> value, std::string name)
      : value_(std::move(value)), name_(std::move(name)) {}
  bool expect(bool matches, std::string_view kind) const;

  std::shared_ptr<Value> value_;
  std::string name_;
};

}  // namespace pack::inline base
