#include "formats/kernel/kallsyms.h"

#include "fuzz.h"

// The first byte picks the form. The tables lie deep in a kernel, and mutations of what comes
// before them would be wasted, so one form supplies that part.
void pack::fuzz(const Bytes& input) {
  const std::string_view rest = input.slice(1).view();
  KallsymsTable symbols;
  if (input.view().starts_with('t')) {
    symbols = KallsymsTable::parse(rest);
  } else if (input.view().starts_with('p')) {
    symbols = decode_kallsyms(std::string(65 * kKiB, '\1').append(rest));
  } else {
    symbols = decode_kallsyms(rest);
  }
  if (symbols.empty()) return;
  require(!symbols.disagreement(symbols), "a table agrees with itself");
  require(KallsymsTable::parse(symbols.text()).size() == symbols.size(),
          "the text of a table reads back with as many names");
  symbols.names_at(0xffffffff81000100);
}
