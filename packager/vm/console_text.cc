#include "vm/console_text.h"

#include "base/bytes.h"

namespace pack::vm {
namespace {

constexpr size_t kKept = 512 * kKiB;

}  // namespace

void ConsoleText::add(std::string_view raw) {
  for (const char letter : raw) {
    if (letter == '\x1b') {
      within_ = Within::escape;
    } else if (within_ == Within::escape) {
      within_ = letter == '[' ? Within::sequence : Within::text;
    } else if (within_ == Within::sequence && letter != '\n') {
      if (letter >= '@') within_ = Within::text;
    } else if (letter != '\r') {
      within_ = Within::text;
      text_ += letter;
    }
  }
  if (!awaited_.empty() && text_.find(awaited_, unsearched_) != std::string::npos) has_seen_ = true;
  unsearched_ = std::max(unsearched_, text_.size() - std::min(text_.size(), awaited_.size()));
  if (text_.size() <= 2 * kKept) return;
  const size_t dropped = text_.size() - kKept;
  text_.erase(0, dropped);
  unsearched_ -= std::min(unsearched_, dropped);
}

void ConsoleText::await(const std::string& words) {
  awaited_ = words;
  unsearched_ = text_.size();
}

bool ConsoleText::ends_with_halt() const {
  return text_.ends_with("reboot: System halted\n") || text_.ends_with("reboot: Power down\n") ||
         text_.ends_with("System halted instead\n");
}

}  // namespace pack::vm
