#include "kconfig/config_source.h"

#include <sys/utsname.h>

#include "formats/archive/decoder.h"
#include "formats/elf/elf_file.h"
#include "formats/kernel/image.h"
#include "formats/kernel/package_layout.h"

namespace pack::kconfig {
namespace {

constexpr const char* kHowToBuildIn =
    "give its .config or its package; only a kernel with CONFIG_IKCONFIG=y, or the configs.ko of "
    "one with =m, has the config inside";

// Nothing for a kernel or module that has no config inside.
std::optional<KernelConfig> config_of_file(const Bytes& file, const std::string& name) {
  const Bytes plain = decompress_if_needed(file, name);
  Bytes built_in = find_built_in_config(plain);
  if (built_in.empty() && has_boot_header(plain)) {
    built_in = KernelImage::read(plain, name).built_in_config;
    if (built_in.empty()) return std::nullopt;
  }
  if (!built_in.empty()) return KernelConfig::parse(built_in, "the config inside " + name);
  if (has_elf_magic(plain)) return std::nullopt;
  return KernelConfig::parse(plain, name);
}

KernelConfig config_of_package(const FileSystem& root, const std::string& name) {
  Strings places = config_places();
  // Of a pack build, a headers package, and kernels that have it only built in.
  places.insert(places.end(), {"kernel.config", "usr/src/*/.config", "kernel"});
  for (const Arch arch : {Arch::x86_64, Arch::aarch64, Arch::riscv64}) {
    for (const std::string& place : image_places(arch)) add_once(places, place);
  }
  for (const std::string& folder : module_places()) {
    for (const char* ending : {"", ".xz", ".zst", ".gz"}) {
      places.push_back(fmt::format("{}/kernel/kernel/configs.ko{}", folder, ending));
    }
  }
  for (const std::string& place : places) {
    const std::vector<ImagePath> found =
        matches_of(root, top_of(root).str() + "/" + place, EntryType::file);
    if (found.empty()) continue;
    if (found.size() > 1) {
      fail("several-kernels", "{} holds several kernels, such as {} and {}\n  name one file: {}{}",
           name, found[0].relative(), found[1].relative(), name, found[0].str());
    }
    const std::string member = fmt::format("{} in {}", found[0].relative(), name);
    if (auto config = config_of_file(root.load(found[0]).data, member)) return *config;
  }
  fail("no-kernel-config", "{} is not a kernel config, and holds none\n  {}", name, kHowToBuildIn);
}

}  // namespace

KernelConfig load_config(const fetch::Source& requested, fetch::Sources& sources) {
  const fetch::Source source = sources.follow_metapackage(requested, "linux-image-");
  const bool is_there = source.kind != fetch::Source::Kind::path || is_present(source.location);
  if (is_there && sources.has_members(source)) {
    return config_of_package(*sources.root(source), source.str());
  }
  const fetch::FoundFile file = sources.file(source);
  if (auto config = config_of_file(file.entry.data, file.name)) return *config;
  fail("no-kernel-config", "{} is not a kernel config, and has none built in\n  {}", file.name,
       kHowToBuildIn);
}

fs::path running_kernel_config() {
  utsname system{};
  uname(&system);
  const std::string release = system.release;
  const Strings places{"/proc/config.gz", "/boot/config-" + release,
                       "/lib/modules/" + release + "/config",
                       "/lib/modules/" + release + "/build/.config"};
  for (const std::string& place : places) {
    if (is_file(place)) return place;
  }
  fail("no-kernel-config",
       "the running kernel's config is in none of {}\n  name the file, or try `modprobe configs`",
       join(places, ", "));
}

}  // namespace pack::kconfig
