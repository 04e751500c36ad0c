#pragma once

#include <gmock/gmock.h>

#include "formats/archive/writer.h"
#include "formats/image/layering.h"
#include "support/elf_builder.h"
#include "verify/checks/checks.h"

namespace pack::test {

constexpr const char* kPerfWords =
    "perf record [<options>] [<command>] [ perf record: Captured and wrote PERF_EXEC_PATH ";
constexpr const char* kTraceWords = "perf trace [<options>] [<command>] ";
constexpr const char* kStraceWords =
    "+++ exited with %d +++ PTRACE_SYSCALL must have PROG [ARGS] or -p PID";

// A static program that has these strings in it.
inline Bytes program_saying(const std::string& strings, uint16_t machine = EM_X86_64) {
  return build_elf({.type = ET_EXEC,
                    .machine = machine,
                    .build_id = "aa01",
                    .sections = {{".rodata", strings + "."}}});
}

inline std::string initrd_of(const Tree& tree, Codec codec = Codec::none) {
  std::string image;
  write_initrd(tree, Compression{codec}.with_level(false), 0,
               [&](std::string_view piece) { image += piece; });
  return image;
}

// "A B=m C=n" as a config. In a whole one, all other options are off.
inline std::string config_text(const std::string& options, bool is_whole = true) {
  std::string text;
  for (const std::string& option : words(options)) {
    text += "CONFIG_" + option + (contains(option, "=") ? "\n" : "=y\n");
  }
  for (int i = 0; is_whole && i < 20; ++i) text += fmt::format("CONFIG_HAVE_{}=y\n", i);
  return text;
}

// "VERDICT STATUS: MESSAGE"
inline std::string outcome_of(const std::vector<verify::CheckResult>& checks,
                              const std::string& id) {
  const auto check = std::ranges::find(checks, id, &verify::CheckResult::id);
  if (check == checks.end()) return "there is no such check";
  return fmt::format("{} {}: {}", to_string(check->verdict), to_string(check->status()),
                     check->message());
}

inline testing::Matcher<std::string> ends_as(const std::string& verdict_and_status,
                                             const std::string& saying) {
  return testing::AllOf(testing::StartsWith(verdict_and_status + ": "), testing::HasSubstr(saying));
}

// An image that a test fills and then checks.
class CheckedImage : public testing::Test {
 protected:
  CheckedImage() { subject_.tree = &tree_; }

  void put(const std::string& path, const Entry& entry) { lay(tree_, ImagePath(path), entry); }
  void put(const std::string& path, const Bytes& data, uint32_t mode = 0755) {
    put(path, Entry::file(data, mode));
  }
  void put_text(const std::string& path, const std::string& text, uint32_t mode = 0755) {
    put(path, Bytes(text), mode);
  }
  void link(const std::string& path, const std::string& target) {
    put(path, Entry::symlink(target));
  }
  void remove(const std::string& path) { tree_.erase(ImagePath(path)); }

  void configure(const std::string& options, bool is_whole = true) {
    kernel_.config = KernelConfig::parse(Bytes(config_text("X86_64 " + options, is_whole)), "c");
    subject_.kernel = &kernel_;
  }
  // From here on, the checks see what the kernel makes of these bytes.
  void read_back(const std::string& image) {
    subject_.image = Bytes(image);
    initrd_ = read_initrd(subject_.image, "image");
    subject_.initrd = &initrd_;
    subject_.tree = &initrd_.tree;
  }

  std::string check(const std::string& id) const {
    return outcome_of(verify::run_checks(subject_), id);
  }

  Tree tree_;
  Initrd initrd_;
  Kernel kernel_;
  symbols::Bundle bundle_;
  verify::Subject subject_;
};

}  // namespace pack::test
