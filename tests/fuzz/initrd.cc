#include "formats/archive/initrd.h"

#include "base/parallel.h"
#include "formats/archive/writer.h"
#include "fuzz.h"

void pack::fuzz(const Bytes& input) {
  set_jobs(1);
  const Initrd initrd = read_initrd(input, "initrd", keep_all, {.unpacked = 4 * kMiB});
  for (const auto& [path, entry] : initrd.tree) {
    const Entry* parent = initrd.tree.find(path.parent());
    require(path.parent().is_root() || (parent != nullptr && parent->is_dir()),
            "every entry is in a directory");
  }
  if (!initrd.problems.empty()) return;

  std::string again;
  write_initrd(initrd.tree, {Codec::none}, 0, [&](std::string_view piece) { again += piece; });
  const Initrd reread = read_initrd(Bytes(std::move(again)), "again");
  for (const auto& [path, entry] : initrd.tree) {
    const Entry* other = reread.tree.find(path);
    require(other != nullptr && other->data == entry.data, "what was read can be written back");
  }
}
