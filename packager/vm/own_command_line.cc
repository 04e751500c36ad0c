#include "vm/own_command_line.h"

#include <algorithm>

#include "formats/kernel/command_line.h"
#include "vm/guest/protocol.h"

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

OwnCommandLine::OwnCommandLine(const std::string& line, bool with_init) {
  bool is_for_init = false;
  for (const std::string& word : command_line_words(line)) {
    if (is_for_init && with_init) {
      for_init.push_back(word);
      continue;
    }
    is_for_init = is_for_init || word == "--";
    if (is_for_init && with_init) continue;
    if (is_for_init || is_in_the_way(parameter_name(word)) || kept.size() + word.size() >= kRoom) {
      left_out.push_back(word);
    } else {
      kept += (kept.empty() ? "" : " ") + word;
    }
  }
}

std::string OwnCommandLine::for_boot(const std::string& appended) const {
  Strings words{"rdinit=" GUEST_INIT};
  if (!kept.empty()) words.push_back(kept);
  const Strings added = command_line_words(appended);
  const auto dashes = std::ranges::find(added, "--");
  // pack's init starts the one that this names.
  std::copy_if(added.begin(), dashes, std::back_inserter(words),
               [](const std::string& word) { return parameter_name(word) != "rdinit"; });
  if (dashes != added.end() || !for_init.empty()) words.emplace_back("--");
  words.insert(words.end(), for_init.begin(), for_init.end());
  if (dashes != added.end()) words.insert(words.end(), dashes + 1, added.end());
  return join(words, " ");
}

}  // namespace pack::vm
