#pragma once

#include <sys/types.h>

#include "base/process.h"

namespace pack::vm {

// A program that we talk to while it runs, which `run_program` does not allow. It is killed when
// this object or this process ends. The terminal's Ctrl-C does not reach it.
class Child {
 public:
  Child(const Strings& argv, const std::string& package, const std::vector<int>& inherited_fds);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  // Waits for so long at most, and returns what it has written to standard output. Meanwhile it
  // passes on what can be read from `input`, unless that is -1.
  std::string exchange(int input, int wait_ms);
  pid_t pid() const { return pid_; }
  bool has_ended() const { return output_.get() < 0 && errors_.get() < 0; }
  // Kills it unless it has ended. Returns its exit status, or 128 plus the signal.
  int finish();
  const std::string& error_text() const { return error_text_; }

 private:
  pid_t pid_ = 0;
  Fd input_;
  // With this end open too, a write raises no SIGPIPE.
  Fd other_end_of_input_;
  Fd output_;
  Fd errors_;
  std::string unsent_;
  bool is_input_over_ = false;
  std::string error_text_;
};

}  // namespace pack::vm
