#include "verify/checks/checks.h"

#include <algorithm>
#include <array>

#include "verify/checks/context.h"

namespace pack::verify {
namespace {

struct Check {
  const char* id;
  CheckResult (*run)(Context&, Findings&);
  bool waivable;
  bool forgives_originals = false;
};

// Scripts rely on the ids. docs/checks.md explains each.
constexpr auto kChecks = std::to_array<Check>({
    {"unpack", check_unpack, true},
    {"decompressors", check_decompressors, true},
    {"root", check_root, true},
    {"init", check_init, true},
    {"scripts", check_scripts, true, true},
    {"console", check_console, true, true},
    {"programs", check_programs, true, true},
    {"libraries", check_libraries, true, true},
    {"links", check_links, true, true},
    {"modules", check_modules, true},
    {"kernel-config", check_kernel_config, false},
    {"perf", check_perf, false},
    {"no-profiler", check_no_profiler, false},
    {"unwind", check_unwind, true, true},
    {"index", check_index, true},
    {"bundle", check_bundle, true},
    {"kernel-symbols", check_kernel_symbols, true},
    {"contents", check_contents, true},
    {"limits", check_limits, true},
    {"permissions", check_permissions, true, true},
    {"attributes", check_attributes, true},
    {"igvm", check_igvm, false},
    {"boot", check_boot, false},
    {"boot-stacks", check_boot_stacks, false},
    {"boot-tools", check_boot_tools, true},
    {"boot-init", check_boot_init, false},
});

}  // namespace

std::string to_string(Verdict verdict) {
  return std::array{"none", "yes", "unknown", "no"}.at(static_cast<size_t>(verdict));
}

std::string to_string(Status status) {
  return std::array{"skip", "pass", "warn", "fail"}.at(static_cast<size_t>(status));
}

Status CheckResult::status() const {
  if (findings.empty()) return verdict == Verdict::yes ? Status::pass : Status::skip;
  return findings[0].severity == Severity::error ? Status::fail : Status::warn;
}

std::string CheckResult::message(size_t most_findings) const {
  const size_t shown = std::min(findings.size(), most_findings);
  Strings lines;
  for (size_t i = 0; i < shown; ++i) {
    lines.push_back(findings[i].cause);
    const bool cure_follows = i + 1 < shown && findings[i + 1].cure == findings[i].cure;
    if (!cure_follows && !findings[i].cure.empty()) lines.push_back("  " + findings[i].cure);
  }
  if (findings.size() > shown) {
    lines.push_back(fmt::format("and {} more; -v shows them all", findings.size() - shown));
  }
  if (!summary.empty()) lines.push_back(summary);
  return join(lines, "\n");
}

std::vector<CheckResult> run_checks(const Subject& subject) {
  Context context(subject);
  std::vector<CheckResult> results;
  for (const Check& check : kChecks) {
    std::vector<Allowance> allowances;
    for (const std::string& text : subject.allowed_failures) {
      const Allowance allowance = Allowance::parse(text);
      if (allowance.check == check.id && (allowance.glob || check.waivable)) {
        allowances.push_back(allowance);
      }
    }
    Findings findings(check.id, std::move(allowances));
    if (check.forgives_originals) findings.forgive_originals(subject);
    results.push_back(check.run(context, findings));
    results.back().id = check.id;
  }
  return results;
}

bool all_passed(const std::vector<CheckResult>& checks) {
  return std::ranges::find(checks, Status::fail, &CheckResult::status) == checks.end();
}

Json checks_to_json(const std::vector<CheckResult>& checks, bool ok) {
  Json list = Json::array();
  for (const CheckResult& check : checks) {
    list.push(Json::object({{"id", check.id},
                            {"status", to_string(check.status())},
                            {"verdict", to_string(check.verdict)},
                            {"message", check.message()}}));
  }
  return Json::object({{"ok", ok}, {"checks", list}});
}

void require_waivable(const std::string& allowance) {
  const auto [id, glob] = Allowance::parse(allowance);
  Strings ids;
  for (const Check& check : kChecks) {
    if (check.id == id && !check.waivable && !glob) {
      fail("unknown-check",
           "the check `{}` cannot be allowed to fail\n  drop the flag or setting that asks for it, "
           "or excuse some files with `{}:GLOB`",
           id, id);
    }
    if (check.waivable || glob) ids.emplace_back(check.id);
  }
  if (!has(ids, id)) fail("unknown-check", "there is no check `{}`{}", id, suggest(id, ids));
}

}  // namespace pack::verify
