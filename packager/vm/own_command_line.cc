#include "vm/own_command_line.h"

#include "formats/kernel/command_line.h"

namespace pack::vm {
namespace {

// A kernel takes 2,047 bytes, and a test boot's own parameters come first.
constexpr size_t kRoom = 1850;

// A test boot must hear the kernel, start its own init, end at a panic or a reboot, and use the
// memory that QEMU gives it.
bool is_in_the_way(const std::string& name) {
  return has({"console", "earlycon", "earlyprintk", "quiet", "loglevel", "rdinit", "panic",
              "reboot", "mem", "memmap"},
             name);
}

}  // namespace

OwnCommandLine::OwnCommandLine(const std::string& line) {
  bool is_for_init = false;
  for (const std::string& word : command_line_words(line)) {
    is_for_init = is_for_init || word == "--";
    if (is_for_init || is_in_the_way(parameter_name(word)) || kept.size() + word.size() >= kRoom) {
      left_out.push_back(word);
    } else {
      kept += (kept.empty() ? "" : " ") + word;
    }
  }
}

}  // namespace pack::vm
