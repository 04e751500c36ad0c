#include "fuzz.h"
#include "symbols/index.h"

void pack::fuzz(const Bytes& input) {
  const std::string text = DebuginfoIndex::parse(input).text();
  require(DebuginfoIndex::parse(Bytes(text)).text() == text, "an index reads back as itself");
}
