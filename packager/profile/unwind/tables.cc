#include "profile/unwind/tables.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include <cstdlib>
#include <span>

#include "base/error.h"
#include "base/log.h"
#include "formats/code/instruction.h"
#include "formats/elf/dwarf.h"
#include "symbols/bundle/item.h"

namespace pack::profile {
namespace {

// libdw gives every rule as an expression. Nearly all are a register plus a number.
Recipe recipe_of(std::span<const Dwarf_Op> ops, bool is_location) {
  if (ops.size() == 1 && ops[0].atom == DW_OP_regx) {
    return {.base = static_cast<unsigned>(std::min<uint64_t>(ops[0].number, Registers::kCount))};
  }
  Recipe recipe{.is_stored = is_location && ops.back().atom != DW_OP_stack_value};
  if (ops.back().atom == DW_OP_stack_value) ops = ops.first(ops.size() - 1);
  if (ops.size() == 1 && ops[0].atom == DW_OP_bregx && ops[0].number < Registers::kCount) {
    recipe.base = static_cast<unsigned>(ops[0].number);
    recipe.offset = static_cast<int64_t>(ops[0].number2);
  } else if (ops.size() == 2 && ops[0].atom == DW_OP_call_frame_cfa &&
             ops[1].atom == DW_OP_plus_uconst) {
    recipe.offset = static_cast<int64_t>(ops[1].number);
  } else if (ops.size() != 1 || ops[0].atom != DW_OP_call_frame_cfa) {
    for (const Dwarf_Op& op : ops) recipe.expression.push_back({op.atom, op.number, op.number2});
  }
  return recipe;
}

// Nothing if the register is undefined.
std::optional<Recipe> recipe_for(Dwarf_Frame* frame, unsigned reg) {
  std::array<Dwarf_Op, 3> room{};
  Dwarf_Op* ops = nullptr;
  size_t count = 0;
  if (dwarf_frame_register(frame, static_cast<int>(reg), room.data(), &ops, &count) != 0) return {};
  if (count == 0) return ops == nullptr ? std::optional(Recipe{.base = reg}) : std::nullopt;
  return recipe_of({ops, count}, true);
}

std::optional<FrameRule> rule_in(Dwarf_CFI* table, Arch arch, uint64_t address) {
  Dwarf_Frame* found = nullptr;
  if (table == nullptr || dwarf_cfi_addrframe(table, address, &found) != 0) return std::nullopt;
  const std::unique_ptr<Dwarf_Frame, void (*)(void*)> frame(found, std::free);
  FrameRule rule;
  const int link = dwarf_frame_info(found, nullptr, nullptr, &rule.is_signal);
  Dwarf_Op* ops = nullptr;
  size_t count = 0;
  if (link < 0 || dwarf_frame_cfa(found, &ops, &count) != 0 || count == 0) return std::nullopt;
  rule.frame_address = recipe_of({ops, count}, false);
  rule.return_address = recipe_for(found, static_cast<unsigned>(link));

  const SpecialRegisters special = special_registers(arch);
  bool saves_frame_pointer = false;
  for (unsigned reg = 0; reg < (arch == Arch::x86_64 ? 16 : 32); ++reg) {
    // What libdw takes for undefined includes rbx, so all of those stay as they are.
    std::optional<Recipe> recipe = recipe_for(found, reg);
    if (!recipe || recipe->base == reg || reg == static_cast<unsigned>(link)) continue;
    saves_frame_pointer = saves_frame_pointer || reg == special.frame;
    rule.restored.emplace_back(reg, std::move(*recipe));
  }
  // On Arm, gcc describes a frame from the stack pointer even where there is a frame pointer.
  rule.has_frame_pointer =
      saves_frame_pointer && (arch == Arch::aarch64 || rule.frame_address.base != special.stack);
  return rule;
}

}  // namespace

UnwindTables::UnwindTables(Arch arch, const std::vector<ElfFile>& files) : arch_(arch) {
  for (const ElfFile& shared : files) {
    // A handle of our own, since libelf does not lock.
    const ElfFile& file = files_.emplace_back(*ElfFile::open(shared.data()));
    if (!file.segments().empty()) eh_frame_.reset(dwarf_getcfi_elf(file.handle()), dwarf_cfi_end);
  }
}

Dwarf_CFI* UnwindTables::debug_frame() {
  if (!debug_frame_) {
    debug_frame_.emplace();
    for (const ElfFile& file : files_) {
      if (*debug_frame_ || (!file.section(".debug_frame") && !file.section(".zdebug_frame")))
        continue;
      try {
        *debug_frame_ = open_dwarf(readable_dwarf(file, {".debug_frame"}));
      } catch (const Error& error) {
        warn("damaged-elf", "the unwind tables of {} are not used, so callers are inferred: {}",
             symbols::bundle_key(file), error.what());
      }
    }
  }
  return *debug_frame_ ? dwarf_getcfi(debug_frame_->get()) : nullptr;
}

std::optional<FrameRule> UnwindTables::rule_at(uint64_t address) {
  std::optional<FrameRule> rule = rule_in(eh_frame_.get(), arch_, address);
  return rule ? rule : rule_in(debug_frame(), arch_, address);
}

}  // namespace pack::profile
