#include "cli/command.h"
#include "cli/console.h"

namespace pack::cli {
namespace {

struct Arguments {
  std::string image;
  std::string path;
  ReadFlags read;

  const Parameters parameters =
      read.after({{"IMAGE", &image, kImageHelp},
                  {"PATH", &path, "A path in the image; symlinks resolve inside it"}});
};

int run_cat(const Arguments& arguments) {
  const verify::OpenedImage image = arguments.read.open(arguments.image);
  const ReadLimits limits = arguments.read.limits();
  // Only the whole archive says which member wins, so it is read twice and just that one is kept.
  const Initrd listing = image.read(keep_none, limits);
  const int status = console().add_problems(image.name, listing);
  const Walk at = listing.tree.walk(arguments.path, true, limits.link_depth);
  if (!at.found(EntryType::file)) {
    fail("not-in-image", "{} has no file {}: {}{}", image.name, arguments.path, at.obstacle(),
         at.found() ? "" : did_you_mean(at.path.name(), listing.tree.list(at.path.parent().str())));
  }
  const auto member = listing.data_members.find(at.path);
  const auto is_it = [&](size_t number) { return number == member->second; };
  (member == listing.data_members.end() ? listing.tree.load(at.path)
                                        : image.read(is_it, limits).tree.load(at.path))
      .data.stream(print_raw);
  return status;
}

const Registration kCat("cat", "Print one file of an image", "pack cat out/demo /etc/perfconfig",
                        run_cat);

}  // namespace
}  // namespace pack::cli
