#include "formats/igvm/plan.h"

#include "base/log.h"
#include "formats/igvm/manifest_rules.h"
#include "formats/igvm/manifest_shape.h"

namespace pack::inline formats {
namespace {

constexpr uint64_t kLargePage = 2 * kMiB;
constexpr uint64_t kUsualOpenhclBase = 128 * kMiB;

const char* guest_arch(Arch arch) {
  return arch == Arch::x86_64 ? "x64" : "aarch64";
}

// The part of a guest that has a `memory_page_count`; null if it takes what its host gives.
Json sized_image(const Json& config) {
  const Json openhcl = chosen(config["image"], "openhcl");
  return openhcl.is_null() ? chosen(config["image"], "snp_linux_direct") : openhcl;
}

std::optional<uint64_t> policy_of(const Json& isolation) {
  const Json snp = chosen(isolation, "snp");
  const Json tdx = chosen(isolation, "tdx");
  // `enable_debug` sets the bit or clears it, whatever `policy` says.
  if (!snp.is_null()) {
    return (snp["policy"].number() & ~kSnpDebug) | (snp["enable_debug"].flag() ? kSnpDebug : 0);
  }
  return tdx.is_null() ? std::nullopt : std::optional(tdx["enable_debug"].flag() ? kTdxDebug : 0);
}

IgvmGuest guest_of(const Json& config) {
  const Json image = sized_image(config);
  const bool is_openhcl = chosen_name(config["image"]) == "openhcl";
  IgvmGuest guest;
  guest.role = is_openhcl ? IgvmGuest::Role::openhcl : IgvmGuest::Role::linux_direct;
  guest.isolation = chosen_name(config["isolation_type"]);
  guest.command_line = c_text((is_openhcl ? image : image["linux"])["command_line"]);
  guest.memory = image["memory_page_count"].number() * kPageSize;
  guest.policy = policy_of(config["isolation_type"]);
  // For an image of type `linux`, igvmfilegen writes the pages and nothing else.
  guest.has_registers = !image.is_null();
  return guest;
}

// OpenHCL's kernel follows 2 MiB that are not loaded.
void require_apart(const GuestLoad& load, const Json& openhcl, const MemoryBudget& budget) {
  GuestRange inner = load.inner_kernel;
  if (inner.size == 0 || openhcl["linux"].is_null()) return;
  if (openhcl["linux"]["use_initrd"].flag()) {
    inner.size = align_up(inner.end(), kLargePage) + load.inner_initrd - inner.address;
  }
  const Json page = openhcl["memory_page_base"];
  const uint64_t base = page.is_null() ? kUsualOpenhclBase : page.number() * kPageSize;
  if (inner.end() <= base + kLargePage || inner.address >= base + budget.loader_pages * kPageSize) {
    return;
  }
  fail("igvm-refused",
       "igvmfilegen refuses an inner guest that overlaps OpenHCL: its kernel and initrd lie from "
       "{} to {}, and OpenHCL starts at {}\n  set `memory_page_base` to {}, or make them smaller",
       human_size(inner.address), human_size(inner.end()), human_size(base),
       align_up(inner.end(), kLargePage) / kPageSize);
}

std::vector<Json> openhcl_configs(const Json& manifest) {
  std::vector<Json> configs = manifest["guest_configs"].items();
  std::erase_if(configs,
                [](const Json& config) { return chosen(config["image"], "openhcl").is_null(); });
  return configs;
}

void add_linux_resources(const Json& linux_image, Strings& names) {
  if (linux_image.is_null()) return;
  add_once(names, "linux_kernel");
  if (linux_image["use_initrd"].flag()) add_once(names, "linux_initrd");
}

}  // namespace

IgvmPlan IgvmPlan::parse(const Bytes& text, const std::string& name, Arch arch) {
  if (arch == Arch::riscv64)
    fail("igvm-refused", "IGVM has no riscv64 guests\n  remove `igvm` from the manifest");
  const Json manifest = Json::parse(text.view(), name);
  if (manifest["guest_arch"].text() != guest_arch(arch) ||
      manifest["guest_configs"].items().empty()) {
    fail("igvm-refused",
         "{} is not an igvmfilegen manifest for {}\n  it needs `guest_arch` \"{}\" and a list of "
         "`guest_configs`",
         name, to_string(arch), guest_arch(arch));
  }
  return {manifest, name, arch};
}

IgvmPlan IgvmPlan::snp_linux_direct(const std::string& init) {
  const std::string command_line =
      "console=ttyS0" + (init == "/init" ? "" : fmt::format(" rdinit=\"{}\"", init));
  const Json snp = Json::object({{"shared_gpa_boundary_bits", Json()},
                                 {"policy", kSnpAllowsSmt | kSnpMustBeSet},
                                 {"enable_debug", false},
                                 {"injection_type", "normal"},
                                 {"secure_avic", "disabled"}});
  const Json direct =
      Json::object({{"linux", Json::object({{"use_initrd", true}, {"command_line", command_line}})},
                    {"processor_count", 1U},
                    {"memory_page_count", 0U},
                    {"c_bit_position", 51U}});
  const Json config = Json::object({{"guest_svn", 1U},
                                    {"max_vtl", 0U},
                                    {"isolation_type", Json::object({{"snp", snp}})},
                                    {"image", Json::object({{"snp_linux_direct", direct}})}});
  return {Json::object({{"guest_arch", "x64"}, {"guest_configs", Json::array({config})}}),
          "the default IGVM manifest", Arch::x86_64};
}

bool IgvmPlan::is_default_for(const std::string& init) const {
  const auto first_image = [](const IgvmPlan& plan) {
    return sized_image(plan.manifest_["guest_configs"].items().at(0));
  };
  const IgvmPlan usual = snp_linux_direct(init);
  first_image(usual).set("memory_page_count", first_image(*this)["memory_page_count"].number());
  return usual.text() == text();
}

void IgvmPlan::validate() const {
  check_manifest_shape(manifest_, name_);
  check_manifest_rules(manifest_, arch_, name_);
}

void IgvmPlan::enable_confidential_debug() {
  const std::vector<Json> configs = openhcl_configs(manifest_);
  if (configs.empty()) {
    fail("usage",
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
  for (const Json& config : manifest_["guest_configs"].items()) {
    if (sized_image(config).is_null() || image_resources().empty()) continue;
    const IgvmGuest guest = guest_of(config);
    const std::string shown = fmt::format("{}, isolation {}", name_, guest.isolation);
    const MemoryBudget budget = blame({shown}, [&] { return memory_budget(load, guest); });
    if (guest.is_openhcl()) {
      blame({shown}, [&] { require_apart(load, sized_image(config), budget); });
    }
    const uint64_t needed = std::max(budget.pages * kPageSize,
                                     align_up(guest.memory, guest.is_openhcl() ? kLargePage : 1));
    if (needed == guest.memory) continue;
    const std::string why = budget.pages * kPageSize > guest.memory
                                ? budget.reasons
                                : "igvmfilegen wants a multiple of 512";
    if (fixed) {
      fail("igvm-memory",
           "{}: `memory_page_count` is {} ({}), but the guest needs {} ({}): {}\n  raise it, make "
           "the image smaller, or drop `igvm.memory: fixed`",
           shown, guest.memory / kPageSize, human_size(guest.memory), needed / kPageSize,
           human_size(needed), why);
    }
    if (guest.memory > 0) {
      note("igvm-memory", "{}: raised `memory_page_count` by {} from {} to {} ({})\n  {}", shown,
           human_size(needed - guest.memory), guest.memory / kPageSize, needed / kPageSize,
           human_size(needed), why);
    }
    sized_image(config).set("memory_page_count", needed / kPageSize);
  }
}

std::vector<IgvmGuest> IgvmPlan::guests() const {
  const Strings own_types =
      has_openhcl() ? Strings{"openhcl"} : Strings{"linux", "snp_linux_direct"};
  std::vector<IgvmGuest> guests;
  for (const Json& config : manifest_["guest_configs"].items()) {
    if (has(own_types, chosen_name(config["image"]))) guests.push_back(guest_of(config));
  }
  return guests;
}

bool IgvmPlan::has_openhcl() const {
  return !openhcl_configs(manifest_).empty();
}

Strings IgvmPlan::required_resources() const {
  Strings names;
  for (const Json& config : manifest_["guest_configs"].items()) {
    const Json image = config["image"];
    const Json openhcl = chosen(image, "openhcl");
    if (!openhcl.is_null()) {
      for (const char* name : {"underhill_kernel", "underhill_initrd", "openhcl_boot"}) {
        add_once(names, name);
      }
    }
    if (openhcl["uefi"].flag() || !chosen(image, "uefi").is_null()) add_once(names, "uefi");
    for (const Json& holder : {image, openhcl, chosen(image, "snp_linux_direct")}) {
      add_linux_resources(chosen(holder, "linux"), names);
    }
  }
  return names;
}

// Beside OpenHCL, the linux_ resources are those of the guest that it hosts.
Strings IgvmPlan::own_resources(const std::string& part) const {
  const std::string name = (has_openhcl() ? "underhill_" : "linux_") + part;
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
  if (!has(known, name))
    fail("igvm-refused", "igvmfilegen has no resource `{}`{}", name, suggest(name, known));
  if (!is_file(path))
    fail("igvm-resource", "the resource {} is {}, which does not exist", name, path.native());
}

}  // namespace pack::inline formats
