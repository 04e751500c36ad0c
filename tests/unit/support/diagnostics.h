#pragma once

#include <vector>

#include "base/error.h"
#include "base/log.h"

namespace pack::test {

// It has no id if nothing was thrown.
Diagnostic thrown_by(const auto& work) {
  try {
    work();
  } catch (const Error& error) {
    return error.diagnostic();
  }
  return {};
}

// Collects the warnings and notes of its lifetime.
class CapturedLog : public Log {
 public:
  CapturedLog() { set_log(this); }
  ~CapturedLog() override { set_log(nullptr); }

  void add(const Diagnostic& diagnostic) override { all.push_back(diagnostic); }
  void show_progress(std::string_view /*text*/) override {}

  // The messages that have this id.
  std::vector<std::string> messages(std::string_view id) const {
    std::vector<std::string> found;
    for (const Diagnostic& diagnostic : all) {
      if (diagnostic.id == id) found.push_back(diagnostic.message());
    }
    return found;
  }

  std::vector<Diagnostic> all;
};

}  // namespace pack::test
