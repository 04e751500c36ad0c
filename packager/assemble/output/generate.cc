#include "assemble/output/generate.h"

#include "base/process.h"
#include "formats/igvm/file.h"

namespace pack::assemble {
namespace {

constexpr const char* kWritten = "the file that igvmfilegen wrote";

bool is_as_planned(const IgvmGuest& found, const IgvmGuest& planned) {
  return found.role == planned.role && found.memory == planned.memory &&
         (planned.is_hardware_isolated() ? found.isolation == planned.isolation
                                         : !found.is_hardware_isolated()) &&
         policy_allows_debugging(found.isolation, found.policy) ==
             policy_allows_debugging(planned.isolation, planned.policy) &&
         found.command_line == planned.command_line;
}

void require_plan(const IgvmFile& file, const IgvmPlan& plan, const Bytes& image) {
  std::vector<IgvmGuest> missing = plan.guests();
  for (const IgvmPlatform& platform : file.platforms()) {
    if (!platform.registers) {
      fail("igvm-cannot-start",
           "{} has no registers for platform {}, so it cannot start\n  use an igvmfilegen that "
           "knows this manifest's type of image",
           kWritten, platform.name);
    }
    const std::vector<const LoadedGuest*> guests = file.guests_of(platform);
    if (guests.empty()) continue;
    if (!plan.image_resources().empty() &&
        (guests[0]->initrd.size == 0 || file.initrd(*guests[0]) != image)) {
      fail("igvm-differs", "{} does not hold this build's image for platform {}", kWritten,
           platform.name);
    }
    std::erase_if(missing,
                  [&](const IgvmGuest& guest) { return is_as_planned(*guests[0], guest); });
  }
  if (!missing.empty()) {
    fail("igvm-differs", "{} lacks the guest with isolation {} as igvm/manifest.json has it",
         kWritten, missing[0].isolation);
  }
}

}  // namespace

fs::path find_igvmfilegen(const std::string& program) {
  const std::string name = program.empty() ? "igvmfilegen" : program;
  if (const std::optional<fs::path> path = find_program(name)) return *path;
  fail("missing-program",
       "--igvm: cannot run {}\n  build it with `cargo build -p igvmfilegen` in OpenVMM; put it on "
       "the PATH, or name it with `igvm.igvmfilegen`",
       name);
}

size_t generate_igvm_file(const fs::path& igvmfilegen, const IgvmPlan& plan,
                          const IgvmResources& resources, const Bytes& image,
                          const fs::path& output) {
  const TempDir scratch;
  write_file(scratch / "manifest.json", plan.text());
  write_file(scratch / "resources.json", resources_text(resources));
  run_or_fail({.argv = {igvmfilegen, "manifest", "-m", scratch / "manifest.json", "-r",
                        scratch / "resources.json", "-o", output}});
  if (!is_file(output)) fail("program-failed", "igvmfilegen reported success, but wrote no file");
  const IgvmFile file(read_file(output), kWritten);
  require_plan(file, plan, image);
  return file.platforms().size();
}

}  // namespace pack::assemble
