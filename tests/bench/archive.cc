// Writes a directory as a plain newc archive and nothing else, which is all that cpio and bsdtar
// do: `bench-archive DIRECTORY FILE`. It uses the code of `pack build`, without hashes or bundle.

#include <fcntl.h>

#include "archive/writer.h"
#include "sources/host_root.h"

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  pack::Inputs inputs(".");
  const pack::Tree tree = read_all(pack::HostRoot(argv[1], inputs), pack::ImagePath());
  const pack::Fd file = pack::open_file(argv[2], O_WRONLY | O_CREAT | O_TRUNC);
  write_initrd(tree, {pack::Codec::none}, 0,
               [&](std::string_view data) { pack::write_all(file.get(), data, argv[2]); });
}
