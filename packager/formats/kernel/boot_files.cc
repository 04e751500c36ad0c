#include "formats/kernel/boot_files.h"

#include "base/error.h"
#include "base/text.h"
#include "formats/archive/decoder.h"

namespace pack::inline formats {

std::string read_boot_file(const fs::path& file) {
  return decode_text(decompress_if_needed(read_file(file), file).view(), file);
}

// "virtio_blk 32768 0 - Live 0xffffffffc0401000 (E)"
std::vector<ListedModule> read_module_list(const fs::path& file) {
  std::vector<ListedModule> modules;
  const std::string text = read_boot_file(file);
  int number = 0;
  for (const std::string_view line : split(text, '\n')) {
    ++number;
    const Strings fields = words(line);
    if (fields.empty()) continue;
    const bool is_whole = fields.size() >= 6 && fields[5].starts_with("0x");
    const auto start = is_whole ? parse_number(fields[5].substr(2), 16) : std::nullopt;
    const auto size = is_whole ? parse_number(fields[1]) : std::nullopt;
    if (!start || !size) {
      fail_at({file, number}, "bad-module-list",
              "this is not a line of /proc/modules\n  give a copy of that file");
    }
    if (*start == 0) {
      fail_at({file, number}, "no-kernel-addresses", "the address of {} is hidden\n  {}", fields[0],
              kReadAsRoot);
    }
    modules.push_back({fields[0], *start, *size});
  }
  return modules;
}

}  // namespace pack::inline formats
