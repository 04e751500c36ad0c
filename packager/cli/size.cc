#include "cli/command.h"
#include "cli/console.h"
#include "verify/size_report.h"

namespace pack::cli {
namespace {

struct Arguments {
  std::string image;
  std::string top = "15";
  ReadFlags read;

  const Parameters parameters =
      read.after({{"IMAGE", &image, kImageHelp},
                  {"--top", &top, "How many rows to show; default " + top, "N"},
                  json_flag("Print all rows as JSON")});
};

using Items = std::vector<verify::SizeReport::Item>;

void print_items(const char* heading, const Items& items, size_t most) {
  print("\n{:>11} {:>11}  {}\n", "~packed", "unpacked", heading);
  for (size_t i = 0; i < std::min(most, items.size()); ++i) {
    const verify::SizeReport::Item& item = items[i];
    print("{:>11} {:>11}  {}{}\n", human_size(item.packed), human_size(item.unpacked),
          printable(item.path), item.origin.empty() ? "" : "  (" + printable(item.origin) + ")");
  }
  if (items.size() > most) print("{:>23}  and {} more\n", "", items.size() - most);
}

Json items_to_json(const Items& items) {
  Json list = Json::array();
  for (const verify::SizeReport::Item& item : items) {
    Json json =
        Json::object({{"path", item.path}, {"packed", item.packed}, {"unpacked", item.unpacked}});
    if (!item.origin.empty()) json.set("origin", item.origin);
    list.push(json);
  }
  return list;
}

int run_size(const Arguments& arguments) {
  const size_t most = parse_count(arguments.top, "--top");
  const verify::OpenedImage image = arguments.read.open(arguments.image);
  const Initrd initrd = image.read(keep_all, arguments.read.limits());
  const verify::SizeReport report = verify::measure(image, initrd);
  if (console().wants_json) {
    // A root filesystem stays on its disk.
    const auto of_initrd = [&](uint64_t size) { return image.is_initrd() ? Json(size) : Json(); };
    console().set_result(Json::object({{"image", report.image},
                                       {"unpacked", report.unpacked},
                                       {"resident", of_initrd(report.resident)},
                                       {"ram_to_boot", of_initrd(report.ram_to_boot)},
                                       {"files", items_to_json(report.files)},
                                       {"directories", items_to_json(report.directories)}}));
  } else {
    print("packed       {}\nunpacked     {}", human_size(report.image),
          human_size(report.unpacked));
    if (image.is_initrd()) {
      print(", which takes {} of the guest's RAM\nRAM to boot  {}, besides the kernel's own",
            human_size(report.resident), human_size(report.ram_to_boot));
    }
    print("\n");
    print_items("file", report.files, most);
    print_items("directory, without those under it", report.directories, most);
  }
  return console().add_problems(image.name, initrd);
}

const Registration kSize("size", "Show what costs most in an image, and the RAM that it needs",
                         "pack size out/demo", run_size);

}  // namespace
}  // namespace pack::cli
