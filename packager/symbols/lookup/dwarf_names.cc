#include "symbols/lookup/dwarf_names.h"

#include <dwarf.h>
#include <fmt/core.h>

#include <algorithm>

#include "symbols/lookup/demangle.h"

namespace pack::symbols {
namespace {

const char* text_of(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  return dwarf_formstring(dwarf_attr_integrate(&die, name, &attribute));
}

// In C, a linkage name is what `asm` renamed a function to, such as __GI_memcpy.
const char* mangled_name_of(Dwarf_Die& die) {
  for (const unsigned name : {DW_AT_linkage_name, DW_AT_MIPS_linkage_name}) {
    const char* text = text_of(die, name);
    const std::string_view start = std::string_view(text != nullptr ? text : "").substr(0, 2);
    if (start == "_Z" || start == "_R" || start == "_D") return text;
  }
  return nullptr;
}

// The entry that stands where the source declares it.
Dwarf_Die declaration_of(Dwarf_Die die) {
  for (unsigned steps = 0; steps < 16; ++steps) {
    Dwarf_Attribute attribute;
    const bool refers = dwarf_attr(&die, DW_AT_abstract_origin, &attribute) != nullptr ||
                        dwarf_attr(&die, DW_AT_specification, &attribute) != nullptr ||
                        dwarf_attr(&die, DW_AT_signature, &attribute) != nullptr;
    Dwarf_Die next;
    if (!refers || dwarf_formref_die(&attribute, &next) == nullptr) break;
    die = next;
  }
  return die;
}

bool is_scope(Dwarf_Die die) {
  const int tag = dwarf_tag(&die);
  return tag == DW_TAG_namespace || tag == DW_TAG_class_type || tag == DW_TAG_structure_type ||
         tag == DW_TAG_union_type || tag == DW_TAG_subprogram;
}

std::string own_name_of(Dwarf_Die die) {
  if (const char* name = text_of(die, DW_AT_name)) return name;
  if (dwarf_tag(&die) == DW_TAG_namespace) return "(anonymous namespace)";
  bool is_lambda = false;
  int line = 0;
  dwarf_decl_line(&die, &line);
  for_each_child(die, [&](Dwarf_Die& member) {
    const char* name = text_of(member, DW_AT_name);
    is_lambda = name != nullptr && std::string_view(name).starts_with("operator()");
    if (is_lambda && line == 0) dwarf_decl_line(&member, &line);
    return !is_lambda;
  });
  // DWARF does not have the number that the compiler gave it.
  return !is_lambda ? "{unnamed type}"
         : line > 0 ? fmt::format("{{lambda at {}}}", line)
                    : "{lambda}";
}

}  // namespace

// An entry does not know its parent, but it lies between that and the parent's next sibling.
std::vector<Dwarf_Die> DwarfNames::scopes_around(Dwarf_Die die) {
  std::vector<Dwarf_Die> scopes;
  Dwarf_Die at;
  if (dwarf_diecu(&die, &at, nullptr, nullptr) == nullptr) return {};
  while (at.addr != die.addr) {
    if (is_scope(at)) scopes.push_back(at);
    const auto [known, is_new] = children_.try_emplace(at.addr);
    std::vector<Dwarf_Die>& children = known->second;
    if (is_new) {
      for_each_child(at, [&](Dwarf_Die& child) {
        children.push_back(child);
        return true;
      });
    }
    const auto after = std::ranges::upper_bound(children, die.addr, {}, &Dwarf_Die::addr);
    if (after == children.begin()) return {};
    at = *std::prev(after);
  }
  return scopes;
}

const std::string& DwarfNames::qualified(Dwarf_Die die, unsigned depth) {
  die = declaration_of(die);
  const auto [known, is_new] = qualified_.try_emplace(die.addr);
  std::string& name = known->second;
  if (!is_new) return name;
  if (const char* mangled = dwarf_tag(&die) == DW_TAG_subprogram ? mangled_name_of(die) : nullptr) {
    return name = demangle(mangled, false);
  }
  const std::vector<Dwarf_Die> scopes = scopes_around(die);
  const bool is_nested = !scopes.empty() && depth < kDeepestNesting;
  return name = (is_nested ? qualified(scopes.back(), depth + 1) + "::" : "") + own_name_of(die);
}

const char* DwarfNames::of(Dwarf_Die function, bool is_cpp) {
  if (const char* mangled = mangled_name_of(function)) return mangled;
  const char* name = text_of(function, DW_AT_name);
  if (name == nullptr) return text_of(function, DW_AT_linkage_name);
  return is_cpp ? qualified(function, 0).c_str() : name;
}

}  // namespace pack::symbols
