#pragma once

#include "symbols/lookup/functions.h"

namespace pack::symbols {

// Code that has no symbol but whose name is certain all the same: the entries of the procedure
// linkage table, and a function of the vDSO whose exported name is only a jump to it.
std::vector<Function> reached_by_stubs(const ElfFile& code, const Functions& named);

}  // namespace pack::symbols
