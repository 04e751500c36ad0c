#include "assemble/manifest/rootfs_config.h"

#include "formats/image/layering.h"
#include "fuzz.h"

void pack::fuzz(const Bytes& input) {
  const Variables variables({{"A", "x64"}, {"DIR", "some/dir"}, {"EMPTY", ""}}, nullptr);
  Tree tree;
  for (const assemble::RootfsLine& line :
       assemble::parse_rootfs_config(input.view(), "list", variables)) {
    require(!line.paths.empty(), "a line has a path");
    require(line.entry.mode <= 07777, "a mode has only permission bits");
    require(line.from.has_value() == line.entry.is_file(), "files, and only they, have a source");
    for (const ImagePath& path : line.paths) lay(tree, path, line.entry);
  }
}
