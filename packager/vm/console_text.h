#pragma once

#include <string>

namespace pack::vm {

// What a console has printed, without carriage returns and escape sequences. It keeps the end.
class ConsoleText {
 public:
  void add(std::string_view raw);
  const std::string& text() const { return text_; }
  // From now on it looks out for these words.
  void await(const std::string& words);
  bool has_seen_awaited() const { return has_seen_; }
  // A kernel that cannot power off says so, and then does nothing for ever.
  bool ends_with_halt() const;

 private:
  enum class Within { text, escape, sequence };

  std::string text_;
  Within within_ = Within::text;
  std::string awaited_;
  // Where in the text they may still start.
  size_t unsearched_ = 0;
  bool has_seen_ = false;
};

}  // namespace pack::vm
