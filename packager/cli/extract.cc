#include "formats/archive/extract.h"

#include "assemble/output/session.h"
#include "cli/command.h"
#include "cli/console.h"

namespace pack::cli {
namespace {

struct Arguments {
  std::string image;
  std::string directory;
  bool replace = false;
  ReadFlags read;

  const Parameters parameters = read.after(
      {{"IMAGE", &image, kImageHelp},
       {"DIR", &directory, "Made if need be"},
       {"--replace", &replace, "Replace what has the name of an entry, and other contents"}});
};

void refuse_to_replace(const fs::path& input, const Tree& tree, const fs::path& directory) {
  if (is_dir(input) && *fs::weakly_canonical(fs::absolute(directory))
                               .lexically_relative(fs::canonical(input))
                               .begin() != "..") {
    fail("output-is-input", "{} lies in {}, which is never written to\n  name another directory",
         directory.native(), input.native());
  }
  if (!is_file(input) || !is_dir(directory)) return;
  const fs::path inside = fs::canonical(input).lexically_relative(fs::canonical(directory));
  if (*inside.begin() == ".." || tree.find(ImagePath(inside.native())) == nullptr) return;
  fail("output-is-input",
       "{} is an input of this command, which would replace it\n  name another directory",
       input.native());
}

int run_extract(const Arguments& arguments) {
  const verify::OpenedImage image = arguments.read.open(arguments.image);
  Initrd initrd = image.read(keep_all, arguments.read.limits());
  drop_built_in(initrd.tree);
  refuse_to_replace(image.file.empty() ? image.folder : image.file, initrd.tree,
                    arguments.directory);
  // As in a build, it sets every time.
  for (auto& [path, entry] : initrd.tree) {
    if (environment("SOURCE_DATE_EPOCH")) entry.modified.reset();
  }
  const Strings in_the_way =
      arguments.replace ? Strings() : files_in_the_way(initrd.tree, arguments.directory);
  if (!in_the_way.empty()) {
    fail("foreign-file", "this would replace {}\n  name another directory, or pass --replace",
         join_some(in_the_way, 5));
  }
  const Strings skipped =
      extract_tree(initrd.tree, arguments.directory, assemble::source_date_epoch());
  if (!skipped.empty()) {
    warn("left-out", "only root can make these, so they are left out: {}", join_some(skipped, 5));
  }
  return console().add_problems(image.name, initrd);
}

const Registration kExtract("extract",
                            "Write an image's tree into a directory, and never outside it",
                            "pack extract out/demo /tmp/demo-root", run_extract);

}  // namespace
}  // namespace pack::cli
