#include "symbols/lookup/stubs.h"

#include <map>

#include "formats/code/instruction.h"

namespace pack::symbols {
namespace {

// The function that the loader puts into each slot of the offset table.
std::map<uint64_t, std::string_view> names_of_slots(const ElfFile& code, const Functions& named) {
  std::map<uint64_t, std::string_view> slots;
  for (const char* section : {".rela.plt", ".rela.dyn"}) {
    for (const ElfRelocation& relocation : code.relocations(section)) {
      // With no symbol, the addend is a function that picks the best version for this processor.
      const auto chooser = static_cast<uint64_t>(relocation.addend);
      if (!relocation.symbol.empty()) {
        slots[relocation.offset] = relocation.symbol;
      } else if (const Function* found = named.find(chooser); found && found->start == chooser) {
        slots[relocation.offset] = found->value.symbol;
      }
    }
  }
  return slots;
}

void add_linkage_table(const ElfFile& code, const Functions& named, std::vector<Function>& out) {
  std::optional<std::map<uint64_t, std::string_view>> slots;
  for (const ElfSection& section : code.sections()) {
    if (!section.name.starts_with(".plt") && section.name != ".iplt") continue;
    if (!slots) slots = names_of_slots(code, named);
    for (const LinkageStub& stub : linkage_stubs(*code.arch(), section.data, section.address)) {
      if (const auto name = slots->find(stub.slot); name != slots->end()) {
        out.push_back(
            {stub.start, stub.end, {name->second.substr(0, name->second.find('@')), true}});
      }
    }
  }
}

// The unwind table's index lists where each function starts, named or not.
std::vector<uint64_t> function_starts(const ElfFile& code) {
  constexpr uint32_t kUsualEncodings = 0x3b031b01;
  const ElfSection* index = code.section(".eh_frame_hdr");
  const ElfSection* text = code.section(".text");
  if (!index || !text || load_le<uint32_t>(index->data, 0) != kUsualEncodings) return {};
  std::vector<uint64_t> starts{text->address + text->size};
  for (size_t at = 12; at + 8 <= index->data.size(); at += 8) {
    starts.push_back(index->address + static_cast<uint64_t>(load_le<int32_t>(index->data, at)));
  }
  std::ranges::sort(starts);
  return starts;
}

std::optional<uint64_t> only_jumps_to(const ElfFile& code, const Function& function) {
  for (uint64_t at = function.start; at < function.end;) {
    const Instruction instruction = decode(*code.arch(), code.at_address(at), at);
    at += instruction.size;
    if (instruction.flow == Flow::jump && at == function.end) return instruction.target;
    if (instruction.flow != Flow::next) break;
  }
  return std::nullopt;
}

void add_jump_targets(const ElfFile& code, const Functions& named, std::vector<Function>& out) {
  const std::vector<uint64_t> starts = function_starts(code);
  std::multimap<uint64_t, FunctionName> jumps;
  for (const Function& function : named.ranges()) {
    const std::optional<uint64_t> target = only_jumps_to(code, function);
    if (target && named.find(*target) == nullptr) jumps.emplace(*target, function.value);
  }
  for (const auto& [target, name] : jumps) {
    const auto end = std::ranges::upper_bound(starts, target);
    if (jumps.count(target) == 1 && std::ranges::binary_search(starts, target) &&
        end != starts.end()) {
      out.push_back({target, *end, name});
    }
  }
}

}  // namespace

std::vector<Function> reached_by_stubs(const ElfFile& code, const Functions& named) {
  std::vector<Function> functions;
  if (!code.arch()) return functions;
  add_linkage_table(code, named, functions);
  if (code.linkage().soname == "linux-vdso.so.1") add_jump_targets(code, named, functions);
  return functions;
}

}  // namespace pack::symbols
