#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/json.h"

namespace pack {

// A JSON value that is kept as its text, and so can only grow. It is for documents with an item for
// each file: making and freeing those as trees would be an eighth of a rebuild.
class JsonText {
 public:
  // NOLINTBEGIN(*-explicit-*): documents are written as nested braces
  JsonText() : text_("null") {}
  JsonText(bool value) : text_(value ? "true" : "false") {}
  JsonText(unsigned value) : text_(std::to_string(value)) {}
  JsonText(uint64_t value) : text_(std::to_string(value)) {}
  JsonText(const char* value);
  JsonText(const std::string& value);
  JsonText(const std::vector<std::string>& values);
  JsonText(const Json& value) : text_(value.dump_line()) {}
  // NOLINTEND(*-explicit-*)
  static JsonText object(std::initializer_list<std::pair<const char*, JsonText>> members = {});
  static JsonText array();

  // The object must not have that key yet.
  void set(std::string_view key, const JsonText& value);
  void push(const JsonText& value);

  // These give what those of Json do.
  std::string dump() const;
  const std::string& dump_line() const { return text_; }

 private:
  void reopen();

  std::string text_;
};

}  // namespace pack
