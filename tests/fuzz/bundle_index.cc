#include "base/text.h"
#include "fuzz.h"
#include "symbols/layout.h"

void pack::fuzz(const Bytes& input) {
  const Listing listing = parse_listing(input, kBundleList);
  const std::string text = listing_text(listing);
  require(listing_text(parse_listing(Bytes(text), "again")) == text, "a list reads back as itself");
  FileList files = links_by_path(listing);
  for (auto [key, item] : listing) {
    item.kallsyms = Bytes("names");
    for (const ListedFile& file : files_of(key, item)) files.push_back(file);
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
