#include "formats/disk/finished_image.h"

#include "base/parallel.h"
#include "formats/packages/package.h"
#include "fuzz.h"

// libsquashfs asks for as much memory as a damaged size says, and reports it if there is none. A
// failed `new` of ours is still a finding.
// NOLINTNEXTLINE(*-reserved-identifier,*-identifier-naming,cert-dcl*): the sanitizer's name
extern "C" const char* __asan_default_options() {
  return "allocator_may_return_null=1:max_allocation_size_mb=4000";
}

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
