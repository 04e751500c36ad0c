#include "cli/command.h"
#include "cli/console.h"

namespace pack::cli {
namespace {

struct Arguments {
  std::string image;
  bool long_form = false;
  bool segments = false;
  ReadFlags read;

  const Parameters parameters =
      read.after({{"IMAGE", &image, kImageHelp},
                  {"-l,--long", &long_form, "With modes, owners, sizes and link targets"},
                  {"--segments", &segments, "List the segments instead"},
                  json_flag("Print entries, segments and problems as JSON")});
};

std::string mode_text(const Entry& entry) {
  std::string text(1, std::string_view("-dlcbps")[static_cast<size_t>(entry.type)]);
  for (unsigned bit = 0; bit < 9; ++bit) {
    text += (entry.mode & (0400U >> bit)) != 0 ? "rwx"[bit % 3] : '-';
  }
  for (unsigned who = 0; who < 3; ++who) {
    char& letter = text[3 + 3 * who];
    if ((entry.mode & (04000U >> who)) != 0) letter = letter == 'x' ? "sst"[who] : "SST"[who];
  }
  return text;
}

void print_entries(const Tree& tree, bool long_form) {
  for (const auto& [path, entry] : tree) {
    if (long_form) {
      print("{} {:>5} {:>5} {:>10} ", mode_text(entry), entry.uid, entry.gid,
            entry.is_device() ? fmt::format("{}, {}", entry.major, entry.minor)
                              : std::to_string(entry.size()));
    }
    print("{}{}{}\n", printable(path.str()),
          long_form && entry.is_symlink() ? " -> " + printable(entry.target) : "",
          long_form && entry.origin == kBuiltIntoKernel ? "  (built into the kernel)" : "");
  }
}

void print_segments(const Initrd& initrd) {
  print("{:>12} {:>12} {:>12} {:>8}  {}\n", "offset", "size", "unpacked", "entries", "kind");
  for (const Segment& segment : initrd.segments) {
    print("{:>12} {:>12} {:>12} {:>8}  {}\n", segment.offset, segment.size, segment.unpacked_size,
          segment.members, segment.kind());
  }
}

// One entry at a time, so that a million of them are never all in memory as JSON.
void print_json(const Initrd& initrd) {
  const char* separator = "\n";
  print_raw("{\"entries\": [");
  for (const auto& [path, entry] : initrd.tree) {
    Json json = verify::entry_to_json(path, entry);
    if (entry.origin == kBuiltIntoKernel) json.set("builtin", true);
    print("{}  {}", std::exchange(separator, ",\n"), json.dump_line());
  }
  Json segments = Json::array();
  for (const Segment& segment : initrd.segments) {
    segments.push(Json::object({{"offset", segment.offset},
                                {"size", segment.size},
                                {"unpacked", segment.unpacked_size},
                                {"entries", uint64_t{segment.members}},
                                {"kind", segment.kind()}}));
  }
  Strings problems;
  for (const auto& [kind, cause, cure, dropped] : initrd.problems)
    problems.push_back(cause + "\n" + cure);
  print("\n],\n\"segments\": {},\n\"problems\": {},\n\"diagnostics\": {}}}\n", segments.dump_line(),
        Json(problems).dump_line(), console().diagnostics().dump_line());
}

int run_ls(const Arguments& arguments) {
  const verify::OpenedImage image = arguments.read.open(arguments.image);
  const Initrd initrd = image.read(keep_none, arguments.read.limits());
  if (console().wants_json) {
    const int status = console().add_problems(image.name, initrd);
    print_json(initrd);
    return status;
  }
  if (arguments.segments) {
    if (!image.is_initrd()) fail("usage", "only an initrd has segments\n  leave out --segments");
    print_segments(initrd);
  } else {
    print_entries(initrd.tree, arguments.long_form);
  }
  finish_output();
  return console().add_problems(image.name, initrd);
}

const Registration kLs("ls", "List the tree that a guest would have", "pack ls -l out/demo",
                       run_ls);

}  // namespace
}  // namespace pack::cli
