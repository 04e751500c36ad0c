#include "formats/igvm/manifest_rules.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "formats/igvm/manifest_shape.h"
#include "formats/igvm/platform.h"

// The rules are those of vm/loader in microsoft/openvmm, where some end in a panic.

namespace pack::inline formats {
namespace {

constexpr size_t kLongestOpenhclLine = 4092;
constexpr size_t kLongestLinuxLine = 4095;

void insist(bool holds, std::string_view refused, std::string_view cure) {
  if (!holds) fail("igvm-refused", "igvmfilegen refuses {}\n  {}", refused, cure);
}

void check_length(const std::string& command_line, size_t longest) {
  insist(command_line.size() <= longest,
         fmt::format("a command line of {} bytes", command_line.size()),
         fmt::format("it takes {} at most", longest));
}

void check_memory(const Json& image) {
  insist(image["memory_page_count"].number() < 4 * kGiB / kPageSize,
         fmt::format("a `memory_page_count` of {}", image["memory_page_count"].number()),
         fmt::format("it takes less than 4 GiB, which is {} pages", 4 * kGiB / kPageSize));
}

void check_snp_linux_direct(const Json& config, const Json& direct, Arch arch) {
  const Json snp = chosen(config["isolation_type"], "snp");
  insist(arch == Arch::x86_64, "`snp_linux_direct` on aarch64", "use an `openhcl` image");
  insist(!snp.is_null(), "`snp_linux_direct` without SNP", "set `isolation_type` to `snp`");
  insist(config["max_vtl"].number() == 0, "`snp_linux_direct` above VTL 0", "set `max_vtl` to 0");
  insist(snp["shared_gpa_boundary_bits"].is_null(), "`snp_linux_direct` with a shared boundary",
         "set `shared_gpa_boundary_bits` to null");
  insist(chosen_name(snp["injection_type"]) == "normal",
         "`snp_linux_direct` with restricted injection", "set `injection_type` to `normal`");
  insist(chosen_name(snp["secure_avic"]) != "enabled", "`snp_linux_direct` with secure AVIC",
         "set `secure_avic` to `disabled`");
  insist(direct["processor_count"].number() > 0, "a `processor_count` of 0", "give it 1 or more");
  const uint64_t c_bit = direct["c_bit_position"].number();
  insist(c_bit >= 32 && c_bit <= 51, fmt::format("a `c_bit_position` of {}", c_bit),
         "it takes 32 to 51; AMD's processors with SNP use 51");
  check_memory(direct);
  check_length(c_text(direct["linux"]["command_line"]), kLongestLinuxLine);
}

void check_isolation(const Json& config, Arch arch) {
  const std::string isolation = chosen_name(config["isolation_type"]);
  insist(arch == Arch::x86_64 || isolation == "none" || isolation == "vbs",
         fmt::format("isolation `{}` on aarch64", isolation), "use `none` or `vbs`");
  const Json snp = chosen(config["isolation_type"], "snp");
  if (snp.is_null()) return;
  insist(!snp["shared_gpa_boundary_bits"].is_null(),
         "an SNP guest without `shared_gpa_boundary_bits`", "OpenHCL's own manifests set it to 46");
  insist(snp["shared_gpa_boundary_bits"].number() < 64, "a shared boundary beyond 64 bits",
         "OpenHCL's own manifests set `shared_gpa_boundary_bits` to 46");
  insist(config["max_vtl"].number() == 2 || chosen_name(snp["injection_type"]) == "restricted",
         "an SNP guest with `max_vtl` 0 and normal injection",
         "set `injection_type` to `restricted`");
}

void check_product_policy(const Json& policy) {
  // The policy shares one page with a header.
  constexpr size_t kRoom = kPageSize - 24;
  const std::string variables = policy["custom_uefi_json"].text();
  const size_t letters = variables.find_last_not_of('=') + 1;
  const bool is_base64 =
      variables.size() % 4 == 0 && variables.size() - letters <= 2 &&
      std::ranges::all_of(variables.substr(0, letters), [](unsigned char letter) {
        return std::isalnum(letter) != 0 || letter == '+' || letter == '/';
      });
  insist(is_base64, "a `custom_uefi_json` that is not base64", "encode it with `base64 -w 0`");
  insist(letters * 3 / 4 < kRoom, fmt::format("a `custom_uefi_json` of {} bytes", letters * 3 / 4),
         fmt::format("the whole `product_policy` must fit into {}", kRoom));
  const bool needs_variables =
      policy["require_secure_boot"].flag() &&
      (policy["require_secure_boot_vars"].flag() || policy["require_bcd_integrity"].flag());
  insist(!needs_variables || !variables.empty(),
         "this `product_policy` with an empty `custom_uefi_json`", "give it, in base64");
}

void check_openhcl(const Json& openhcl, Arch arch) {
  const bool has_uefi = openhcl["uefi"].flag();
  const bool has_linux = !openhcl["linux"].is_null();
  insist(!has_uefi || !has_linux, "both `uefi` and `linux` in an OpenHCL image", "keep one");
  insist(has_uefi || has_linux || arch == Arch::x86_64,
         "an OpenHCL image on aarch64 with no guest of its own", "set `uefi` to true");
  const uint64_t base = openhcl["memory_page_base"].number();
  insist(base % 512 == 0 && base <= UINT64_MAX / kPageSize,
         fmt::format("a `memory_page_base` of {}", base),
         "it counts pages, and takes a multiple of 512, which is 2 MiB");
  check_memory(openhcl);
  check_length(openhcl["command_line"].text(), kLongestOpenhclLine);
  check_length(c_text(openhcl["linux"]["command_line"]), kLongestLinuxLine);
  check_product_policy(chosen(openhcl["product_policy"], chosen_name(openhcl["product_policy"])));
}

void check_guest(const Json& config, Arch arch, size_t guests) {
  const uint64_t vtl = config["max_vtl"].number();
  insist(vtl == 0 || vtl == 2, fmt::format("a `max_vtl` of {}", vtl), "it takes 0 or 2");
  if (const Json direct = chosen(config["image"], "snp_linux_direct"); !direct.is_null()) {
    insist(guests == 1, "`snp_linux_direct` beside another guest", "give it a manifest of its own");
    return check_snp_linux_direct(config, direct, arch);
  }
  check_isolation(config, arch);
  if (const Json openhcl = chosen(config["image"], "openhcl"); !openhcl.is_null()) {
    check_openhcl(openhcl, arch);
  }
}

}  // namespace

void check_manifest_rules(const Json& manifest, Arch arch, const std::string& file) {
  const std::vector<Json> configs = manifest["guest_configs"].items();
  std::map<std::string, size_t> first_on_platform;
  for (size_t i = 0; i < configs.size(); ++i) {
    blame({fmt::format("{}: guest_configs[{}]", file, i)}, [&] {
      check_guest(configs[i], arch, configs.size());
      const std::string isolation = chosen_name(configs[i]["isolation_type"]);
      const bool is_vsm = isolation == "none" || isolation == "vbs";
      const size_t first =
          first_on_platform.try_emplace(is_vsm ? "vsm" : isolation, i).first->second;
      insist(first == i, fmt::format("a second guest on the platform of guest_configs[{}]", first),
             "a file has one guest for `snp`, one for `tdx`, and one for either `none` or `vbs`");
    });
  }
}

}  // namespace pack::inline formats
