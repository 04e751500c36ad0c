#include "base/text.h"
#include "fuzz.h"
#include "symbols/bundle/layout.h"

void pack::fuzz(const Bytes& input) {
  const symbols::Listing listing = symbols::parse_listing(input, symbols::kBundleList);
  const std::string text = symbols::listing_text(listing);
  require(symbols::listing_text(symbols::parse_listing(Bytes(text), "again")) == text,
          "a list reads back as itself");
  FileList files = symbols::links_by_path(listing);
  for (auto [key, item] : listing) {
    item.kallsyms = Bytes("names");
    for (const ListedFile& file : symbols::files_of(key, item)) files.push_back(file);
  }
  for (const ListedFile& file : files) {
    for (const std::string_view name : split(file.path, '/')) {
      require(!name.empty() && name != "..", "nothing is written outside the bundle");
    }
    const fs::path target = (fs::path(file.path).parent_path() / file.link).lexically_normal();
    require(target.is_relative() && !target.native().starts_with(".."),
            "no link leads out of the bundle");
  }
}
