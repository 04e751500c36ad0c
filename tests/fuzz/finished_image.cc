#include "formats/disk/finished_image.h"

#include "base/parallel.h"
#include "formats/packages/package.h"
#include "fuzz.h"

// Container layouts, partition tables, UKIs, and what we make of the libraries' answers.
void pack::fuzz(const Bytes& input) {
  set_jobs(1);
  for (const FinishedImage& image : images_in_file(input, "image")) {
    const Tree tree = image.read(keep_all, {.unpacked = 4 * kMiB, .entries = 2000}).tree;
    for (const auto& [path, entry] : tree) {
      const Entry* parent = tree.find(path.parent());
      require(path.parent().is_root() || (parent != nullptr && parent->is_dir()),
              "every entry is in a directory");
    }
    installed_packages(tree);
  }
}
