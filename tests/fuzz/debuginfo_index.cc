#include "fuzz.h"
#include "symbols/bundle/index.h"

void pack::fuzz(const Bytes& input) {
  const std::string text = symbols::DebuginfoIndex::parse(input).text();
  require(symbols::DebuginfoIndex::parse(Bytes(text)).text() == text,
          "an index reads back as itself");
}
