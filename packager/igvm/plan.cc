#include "igvm/plan.h"

#include "base/log.h"

namespace pack {
namespace {

constexpr size_t kLongestCommandLine = 4092;

const char* guest_arch(Arch arch) {
  return arch == Arch::x86_64 ? "x64" : "aarch64";
}

// The keys of each object, by the key that holds it: vm/loader/igvmfilegen_config in OpenVMM.
Strings known_keys(const std::string& holder) {
  static const std::map<std::string, std::string> keys{
      {"", "guest_arch guest_configs"},
      {"guest_configs", "guest_svn max_vtl isolation_type image"},
      {"isolation_type", "vbs snp tdx"},
      {"vbs", "enable_debug"},
      {"snp", "shared_gpa_boundary_bits policy enable_debug injection_type secure_avic"},
      {"tdx", "enable_debug sept_ve_disable"},
      {"image", "uefi openhcl linux snp_linux_direct"},
      {"uefi", "config_type"},
      {"openhcl",
       "command_line static_command_line memory_page_base memory_page_count uefi linux "
       "product_policy"},
      {"linux", "use_initrd command_line"},
      {"snp_linux_direct", "linux processor_count memory_page_count c_bit_position"},
  };
  const auto it = keys.find(holder);
  return it == keys.end() ? Strings() : words(it->second);
}

void check_keys(const Json& json, const std::string& holder, const std::string& file) {
  const Strings known = known_keys(holder);
  if (known.empty() || !json.is_object()) return;
  for (const std::string& key : json.keys()) {
    if (!has(known, key)) {
      warn("{}: igvmfilegen would ignore the key `{}`; it is passed on{}", file, key,
           did_you_mean(key, known));
    } else if (key == "guest_configs") {
      for (const Json& config : json[key].items()) check_keys(config, key, file);
    } else {
      check_keys(json[key], key, file);
    }
  }
}

// An enumeration is a bare name, or an object with that name as its one key.
Json variant(const Json& value, const std::string& name) {
  return value.is_object() ? value[name] : Json();
}

// Unlike a key, a name that igvmfilegen does not know here is an error.
void require_variant(const Json& config, const std::string& key, const std::string& file) {
  Strings known = known_keys(key);
  known.emplace_back("none");
  const std::string name =
      config[key].is_object() ? join(config[key].keys(), ", ") : config[key].text();
  if (!has(known, name)) {
    fail("{}: igvmfilegen knows no `{}` named `{}`{}", file, key, name, suggest(name, known));
  }
}

// The part of a guest that has a `memory_page_count`; null if it takes what its host gives.
Json sized_image(const Json& config) {
  const Json openhcl = variant(config["image"], "openhcl");
  return openhcl.is_null() ? variant(config["image"], "snp_linux_direct") : openhcl;
}

IgvmGuest guest_of(const Json& config) {
  const Json isolation = config["isolation_type"];
  const Json image = sized_image(config);
  return {isolation.is_object() ? join(isolation.keys(), ",") : isolation.text(),
          image["command_line"].text(), image["memory_page_count"].number() * kPageSize};
}

std::vector<Json> openhcl_configs(const Json& manifest) {
  std::vector<Json> configs = manifest["guest_configs"].items();
  std::erase_if(configs,
                [](const Json& config) { return variant(config["image"], "openhcl").is_null(); });
  return configs;
}

void add_linux_resources(const Json& linux_image, Strings& names) {
  if (linux_image.is_null()) return;
  add_once(names, "linux_kernel");
  if (linux_image["use_initrd"].flag()) add_once(names, "linux_initrd");
}

}  // namespace

IgvmPlan IgvmPlan::parse(const Bytes& text, const std::string& name, Arch arch) {
  if (arch == Arch::riscv64) fail("IGVM has no riscv64 guests\n  remove `igvm` from the manifest");
  const Json manifest = Json::parse(text.view(), name);
  if (manifest["guest_arch"].text() != guest_arch(arch) ||
      manifest["guest_configs"].items().empty()) {
    fail(
        "{} is not an igvmfilegen manifest for {}\n  it needs `guest_arch` \"{}\" and a list of "
        "`guest_configs`",
        name, to_string(arch), guest_arch(arch));
  }
  for (const Json& config : manifest["guest_configs"].items()) {
    for (const std::string& key : known_keys("guest_configs")) {
      if (config[key].is_null()) {
        fail("{}: a guest has no `{}`, which igvmfilegen requires\n  add it, or mend its spelling",
             name, key);
      }
    }
    for (const char* key : {"guest_svn", "max_vtl"}) config[key].number();
    for (const char* key : {"isolation_type", "image"}) require_variant(config, key, name);
  }
  return {manifest, name};
}

IgvmPlan IgvmPlan::plain_linux(Arch arch, const std::string& init) {
  std::string command_line = arch == Arch::x86_64 ? "console=ttyS0" : "console=ttyAMA0";
  if (init != "/init") command_line += fmt::format(" rdinit=\"{}\"", init);
  const Json linux_image = Json::object({{"use_initrd", true}, {"command_line", command_line}});
  Json configs = Json::array();
  configs.push(Json::object({{"guest_svn", 1},
                             {"max_vtl", 0},
                             {"isolation_type", "none"},
                             {"image", Json::object({{"linux", linux_image}})}}));
  return {Json::object({{"guest_arch", guest_arch(arch)}, {"guest_configs", configs}}),
          "the IGVM manifest"};
}

void IgvmPlan::warn_of_unknown_keys() const {
  check_keys(manifest_, "", name_);
}

void IgvmPlan::enable_confidential_debug() {
  const std::vector<Json> configs = openhcl_configs(manifest_);
  if (configs.empty()) {
    fail(
        "--confidential-debug: {} has no OpenHCL guest\n  name one that has with "
        "--override-manifest",
        name_);
  }
  for (const Json& config : configs) {
    const IgvmGuest guest = guest_of(config);
    if (guest.has_confidential_debug()) continue;
    config["image"]["openhcl"].set(
        "command_line",
        guest.command_line + (guest.command_line.empty() ? "" : " ") + kConfidentialDebug);
  }
}

void IgvmPlan::fit_memory(const GuestLoad& load, bool fixed) {
  constexpr uint64_t kMultiple = 2 * kMiB;
  for (const Json& config : manifest_["guest_configs"].items()) {
    if (sized_image(config).is_null()) continue;
    const IgvmGuest guest = guest_of(config);
    const std::string shown = fmt::format("{}, isolation {}", name_, guest.isolation);
    if (guest.command_line.size() > kLongestCommandLine) {
      fail("{}: the command line has {} bytes\n  igvmfilegen takes {} at most", shown,
           guest.command_line.size(), kLongestCommandLine);
    }
    if (guest.memory >= 4 * kGiB) {
      fail("{}: `memory_page_count` comes to {}\n  igvmfilegen takes less than 4 GiB", shown,
           human_size(guest.memory));
    }
    const MemoryBudget budget = blame({shown}, [&] { return memory_budget(load, guest); });
    const uint64_t needed = std::max(budget.pages * kPageSize, align_up(guest.memory, kMultiple));
    if (needed == guest.memory) continue;
    const std::string why = budget.pages * kPageSize > guest.memory
                                ? budget.reasons
                                : "igvmfilegen wants a multiple of 512";
    if (fixed) {
      fail(
          "{}: `memory_page_count` is {} ({}), but the guest needs {} ({}): {}\n  raise it, make "
          "the image smaller, or drop `igvm.memory: fixed`",
          shown, guest.memory / kPageSize, human_size(guest.memory), needed / kPageSize,
          human_size(needed), why);
    }
    note("{}: raised `memory_page_count` by {} from {} to {} ({})\n  {}", shown,
         human_size(needed - guest.memory), guest.memory / kPageSize, needed / kPageSize,
         human_size(needed), why);
    sized_image(config).set("memory_page_count", needed / kPageSize);
  }
}

std::vector<IgvmGuest> IgvmPlan::openhcl_guests() const {
  std::vector<IgvmGuest> guests;
  for (const Json& config : openhcl_configs(manifest_)) guests.push_back(guest_of(config));
  return guests;
}

Strings IgvmPlan::required_resources() const {
  Strings names;
  for (const Json& config : manifest_["guest_configs"].items()) {
    const Json image = config["image"];
    const Json openhcl = variant(image, "openhcl");
    if (!openhcl.is_null()) {
      for (const char* name : {"underhill_kernel", "underhill_initrd", "openhcl_boot"}) {
        add_once(names, name);
      }
    }
    if (openhcl["uefi"].flag() || !variant(image, "uefi").is_null()) add_once(names, "uefi");
    for (const Json& holder : {image, openhcl, variant(image, "snp_linux_direct")}) {
      add_linux_resources(variant(holder, "linux"), names);
    }
  }
  return names;
}

// Beside OpenHCL, the linux_ resources are those of the guest that it hosts.
Strings IgvmPlan::own_resources(const std::string& part) const {
  const std::string name = (openhcl_configs(manifest_).empty() ? "linux_" : "underhill_") + part;
  return has(required_resources(), name) ? Strings{name} : Strings();
}

std::string resources_text(const IgvmResources& resources) {
  Json paths = Json::object();
  for (const auto& [name, path] : resources) {
    paths.set(name, fs::absolute(path).lexically_normal().native());
  }
  return Json::object({{"resources", paths}}).dump();
}

void check_igvm_resource(const std::string& name, const fs::path& path) {
  const Strings known{
      "underhill_kernel", "underhill_initrd", "underhill_sidecar", "openhcl_boot", "uefi",
      "linux_kernel",     "linux_initrd"};
  if (!has(known, name)) fail("igvmfilegen has no resource `{}`{}", name, suggest(name, known));
  if (!is_file(path)) fail("the resource {} is {}, which does not exist", name, path.native());
}

}  // namespace pack
