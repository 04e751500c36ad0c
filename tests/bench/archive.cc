// Writes a directory as a plain newc archive and nothing else, which is all that cpio and bsdtar
// do: `bench-archive DIRECTORY FILE`. It uses the code of `pack build`, without hashes or bundle.

#include <fcntl.h>

#include "fetch/host_root.h"
#include "formats/archive/writer.h"

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  pack::fetch::Inputs inputs(".");
  const pack::Tree tree =
      pack::fetch::read_all(pack::fetch::HostRoot(argv[1], inputs), pack::ImagePath());
  const pack::Fd file = pack::open_file(argv[2], O_WRONLY | O_CREAT | O_TRUNC);
  write_initrd(tree, {pack::Codec::none}, 0,
               [&](std::string_view data) { pack::write_all(file.get(), data, argv[2]); });
}
