#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "names/range_map.h"

namespace pack {

// A System.map or a copy of /proc/kallsyms, as ranges of code. Neither has sizes, so each function
// ends where the next symbol starts, and never past the end of the text that it is in.
class KallsymsTable {
 public:
  struct Symbol {
    uint64_t address = 0;
    bool is_code = false;
    std::string_view name;
    // Empty in the kernel proper.
    std::string_view module;
  };
  using Range = RangeMap<const Symbol*>::Range;

  explicit KallsymsTable(Bytes text);
  KallsymsTable(const KallsymsTable&) = delete;
  KallsymsTable& operator=(const KallsymsTable&) = delete;

  // So are Debian's one-line System.map and a kallsyms that was read without privilege.
  bool empty() const { return text_start_ == 0; }
  uint64_t text_start() const { return text_start_; }
  std::optional<uint64_t> address_of(std::string_view name) const;
  // Of its first function.
  std::optional<uint64_t> start_of_module(std::string_view name) const;
  const Range* find(uint64_t address) const { return code_.find(address); }
  // Wherever KASLR put the two.
  bool is_same_kernel(const KallsymsTable& other) const;

 private:
  void find_ranges();

  Bytes text_;
  std::vector<Symbol> symbols_;
  uint64_t text_start_ = 0;
  RangeMap<const Symbol*> code_;
};

}  // namespace pack
