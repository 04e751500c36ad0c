#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <vector>

#include "base/json.h"
#include "base/log.h"
#include "cli/output.h"
#include "formats/archive/initrd.h"
#include "verify/checks/checks.h"

namespace pack::cli {

// Prints diagnostics to standard error as they come, but only the first few of each kind. With
// --json, it also holds back the result, so as to add them all to it.
class Console final : public Log {
 public:
  // Set by -v and --json.
  bool is_verbose = false;
  bool wants_json = false;

  void add(const Diagnostic& diagnostic) override;
  // One that does not end the command.
  void add_error(DiagnosticId id, std::string_view message);
  void show_progress(std::string_view text) override;
  // Prints a build's warnings and failures, and returns its exit status.
  int add_checks(const std::vector<verify::CheckResult>& checks);
  // Keeps their findings for --json, where the checks are the result and so are printed already.
  void keep_findings(const std::vector<verify::CheckResult>& checks);
  // Warns of each place where the kernel would stop or drop an entry. Returns the exit status that
  // this leaves a command with.
  int add_problems(const std::string& name, const Initrd& initrd);

  void set_result(const Json& result) { result_ = result; }
  // For a result that is printed piece by piece.
  Json diagnostics() const;
  // Counts what was not shown, and prints the result.
  void finish();
  void finish_with(const Diagnostic& error);

 private:
  void print_counts();

  std::vector<Diagnostic> all_;
  std::map<std::pair<Severity, std::string>, size_t> counts_;
  std::optional<Json> result_;
  std::chrono::steady_clock::time_point last_shown_;
};

Console& console();

}  // namespace pack::cli
