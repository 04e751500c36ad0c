#include <unistd.h>

#include "base/cache.h"
#include "base/json.h"
#include "base/process.h"
#include "base/shipped.h"
#include "cli/command.h"
#include "cli/console.h"
#include "formats/yaml/yaml.h"

namespace pack::cli {
namespace {

struct Finding {
  std::string name;
  std::string purpose;
  // Empty if it is missing.
  std::string path;
  std::string package{};
  bool required = false;
};

std::string find_library(const std::string& name) {
  if (!find_program("gcc")) return "";
  // gcc prints the bare name of what it does not find.
  const fs::path path(trim(run_program({.argv = {"gcc", "-print-file-name=" + name}}).output));
  return path.is_absolute() ? path.lexically_normal() : "";
}

Finding examine_cache() {
  Finding finding{"cache", "downloads and built tools", "", "", true};
  try {
    const fs::path root = Cache::default_root();
    const TempDir trial(Cache(root).folder(""));
    finding.path = root;
  } catch (const Error& error) {
    finding.purpose += fmt::format("; {}; set PACK_CACHE_DIR", error.diagnostic().cause);
  }
  return finding;
}

std::vector<Finding> examine() {
  std::vector<Finding> findings{examine_cache()};
  const Node programs = parse_shipped_yaml("manifests/builtin/programs.yaml");
  for (const Node& item : programs.items()) {
    const std::string& file = item.at("file").text();
    findings.push_back(
        {file, item.at("for").text(),
         file.ends_with(".a") ? find_library(file) : find_program(file).value_or("").native(),
         join(item.texts("package"), ""), item.find("required") != nullptr});
  }
  for (const Arch arch : {Arch::x86_64, Arch::aarch64, Arch::riscv64}) {
    const std::string recorder = to_string(arch) + "/bin/pack-record";
    findings.push_back(
        {"pack-record, " + to_string(arch),
         "profiling such guests; it goes into pack if their compiler is there when pack is built",
         find_shipped(recorder) ? "built in" : ""});
  }
  return findings;
}

void print_findings(const std::vector<Finding>& findings) {
  print("{}\n\n", version_text());
  Strings packages;
  for (const Finding& finding : findings) {
    const bool found = !finding.path.empty();
    const Colour lack = finding.required ? Colour::red : Colour::yellow;
    print("{} {:<22} {}\n",
          coloured(found ? "ok     " : "missing", found ? Colour::green : lack, STDOUT_FILENO),
          finding.name, printable(finding.purpose));
    if (!found && !finding.package.empty()) add_once(packages, finding.package);
  }
  if (!packages.empty()) print("\nOn Debian: apt-get install {}\n", join(packages, " "));
}

int run_doctor() {
  const std::vector<Finding> findings = examine();
  bool ok = true;
  Json list = Json::array();
  for (const Finding& finding : findings) {
    ok = ok && !(finding.required && finding.path.empty());
    list.push(Json::object({{"name", finding.name},
                            {"found", !finding.path.empty()},
                            {"path", finding.path},
                            {"required", finding.required},
                            {"for", finding.purpose},
                            {"package", finding.package}}));
  }
  if (console().wants_json) {
    console().set_result(Json::object({{"ok", ok}, {"version", version_text()}, {"needs", list}}));
  } else {
    print_findings(findings);
  }
  return ok ? kExitOk : kExitCheckFailed;
}

const Registration kDoctor(
    "doctor", "Say which of the programs that pack can use are missing, and what each is for",
    "pack doctor", run_doctor, {json_flag()});

}  // namespace
}  // namespace pack::cli
