#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "formats/elf/dwarf.h"
#include "symbols/lookup/functions.h"

namespace pack::symbols {

// The DWARF of one build, made ready once for any number of readers.
struct DebugInfo {
  // `alternate` is its dwz file, and `split` its .dwo or .dwp files. Fails if the DWARF is damaged
  // or needs a dwz file that this is not.
  DebugInfo(const ElfFile& file, const Bytes& alternate, const std::vector<Bytes>& split);

  ElfFile original;
  Bytes readable;
  Bytes readable_alternate;
  // What split units leave in the program.
  DwarfSections skeleton_sections;
  std::map<uint64_t, DwarfSections> split_units;
  // Functions that the linker dropped keep their DWARF, which then starts outside of these.
  RangeMap<bool> code;
};

// A function, and the place in it.
struct SourcePlace {
  // Not yet demangled. Null if the DWARF does not say. It lasts as long as the reader.
  const char* function = nullptr;
  std::string file;
  unsigned line = 0;
};

class DwarfNames;

// For one thread.
class SourceReader {
 public:
  explicit SourceReader(const DebugInfo& info);
  ~SourceReader();

  // The innermost inlined function first, the function that was called last. Empty if unknown.
  // `symbol` is the one that covers the address, if any does.
  std::vector<SourcePlace> places_at(uint64_t address, const Function* symbol);

 private:
  class Unit;

  std::shared_ptr<Dwarf> alternate_;
  std::shared_ptr<Dwarf> dwarf_;
  std::unique_ptr<DwarfNames> names_;
  std::vector<std::unique_ptr<Unit>> units_;
  RangeMap<Unit*> by_address_;
};

}  // namespace pack::symbols
