#include "fetch/git_info.h"

#include "base/json.h"
#include "base/log.h"
#include "base/process.h"

namespace pack::fetch {

Bytes git_info(const fs::path& checkout, Inputs& inputs) {
  const Outcome git = run_program({.argv = {"git", "-C", checkout, "rev-parse", "HEAD",
                                            "--abbrev-ref", "HEAD", "--absolute-git-dir"},
                                   .package = "git"});
  std::vector<std::string_view> lines = split(git.output, '\n');
  if (git.status != 0 || lines.size() < 3) {
    warn("no-revision", "git has no revision for {}, so the build information says `unknown`{}",
         checkout.native(), quote_tail(git.errors, 1));
    lines = {"unknown", "unknown"};
  } else {
    for (const std::string& name :
         Strings{"HEAD", "logs/HEAD", "packed-refs", fmt::format("refs/heads/{}", lines[1])}) {
      if (is_file(fs::path(lines[2]) / name)) inputs.depend_on(fs::path(lines[2]) / name);
    }
  }
  const auto quoted = [](std::string_view text) { return Json(std::string(text)).dump_line(); };
  return Bytes(fmt::format("{{\n    \"git_branch\": {},\n    \"git_revision\": {}\n}}",
                           quoted(lines[1]), quoted(lines[0])));
}

}  // namespace pack::fetch
