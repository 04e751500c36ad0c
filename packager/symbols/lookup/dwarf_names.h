#pragma once

#include <elfutils/libdw.h>

#include <string>
#include <unordered_map>
#include <vector>

namespace pack::symbols {

// Real programs stay far below this; a damaged file must not overflow the stack.
constexpr unsigned kDeepestNesting = 512;

// Until `visit` returns false.
template <typename Visit>
void for_each_child(Dwarf_Die parent, Visit visit) {
  Dwarf_Die child;
  for (int end = dwarf_child(&parent, &child); end == 0 && visit(child);) {
    end = dwarf_siblingof(&child, &child);
  }
}

// What the functions in DWARF are called. For one thread.
class DwarfNames {
 public:
  // Its mangled name. gcc gives none to a C++ function that only its own file can call, so for
  // that one this is its name after those of its namespaces and classes. Null if it has no name.
  const char* of(Dwarf_Die function, bool is_cpp);

 private:
  const std::string& qualified(Dwarf_Die die, unsigned depth);
  std::vector<Dwarf_Die> scopes_around(Dwarf_Die die);

  // Both by where the entry lies in memory.
  std::unordered_map<const void*, std::string> qualified_;
  std::unordered_map<const void*, std::vector<Dwarf_Die>> children_;
};

}  // namespace pack::symbols
