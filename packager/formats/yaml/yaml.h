#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/text.h"

namespace pack::inline formats {

// A YAML value that knows where it was written. Scalars are always text: `no`, `1.10` and `0644`
// mean what the key that holds them says.
struct Node {
  enum class Kind { null, scalar, list, map };

  Kind kind = Kind::null;
  // For a member of a map, its key.
  std::string key{};
  std::string scalar{};
  std::vector<Node> children{};
  Origin origin;

  bool is_null() const { return kind == Kind::null; }
  bool is_map() const { return kind == Kind::map; }

  // The accessors fail, with the place, on a value of another kind. An empty value passes for an
  // empty list or map.
  const std::string& text() const;
  const std::vector<Node>& items() const;
  const std::vector<Node>& members() const;
  const Node* find(std::string_view name) const;
  const Node& at(std::string_view name) const;
  // A list, or a single value in its place.
  std::vector<Node> one_or_many() const;
  // The same for an optional member that holds texts.
  Strings texts(std::string_view name) const;
  // Fails on any other key, and names the nearest of these.
  void allow_keys(const Strings& known) const;
};

// Repeated keys, several documents and runaway aliases are errors.
Node parse_yaml(std::string_view raw, const std::string& file);
// A data file that ships inside the binary.
Node parse_shipped_yaml(const std::string& path);

// Maps merge by key, lists are appended, and anything else is replaced.
void merge(Node& base, const Node& over);

}  // namespace pack::inline formats
