#include "formats/igvm/plan.h"

#include <gtest/gtest.h>

#include "formats/igvm/start.h"

namespace pack::inline formats {
namespace {

const std::string kSnpSettings =
    R"({"snp": {"shared_gpa_boundary_bits": 46, "policy": 196639, "enable_debug": false,
                "injection_type": "restricted"}})";
const std::string kOpenhclGuest = R"({"guest_svn": 1, "max_vtl": 2, "isolation_type": )" +
                                  kSnpSettings +
                                  R"(, "image": {"openhcl": {"memory_page_count": 16384}}})";
const std::string kDirectGuest = R"({"guest_svn": 1, "max_vtl": 0,
    "isolation_type": {"snp": {"policy": 196608, "enable_debug": false, "injection_type": "normal"}},
    "image": {"snp_linux_direct": {"processor_count": 1, "memory_page_count": 100001,
              "c_bit_position": 51, "linux": {"use_initrd": true, "command_line": "a"}}}})";

IgvmPlan plan_of(const std::string& guests, Arch arch = Arch::x86_64) {
  return IgvmPlan::parse(Bytes(fmt::format(R"({{"guest_arch": "{}", "guest_configs": [{}]}})",
                                           arch == Arch::x86_64 ? "x64" : "aarch64", guests)),
                         "m.json", arch);
}

// Empty if igvmfilegen takes them.
std::string refusal(const std::string& guests, Arch arch = Arch::x86_64) {
  try {
    plan_of(guests, arch).validate();
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

struct Change {
  std::string from;
  std::string to;
  // Empty if the guest is still taken.
  std::string message;
};

void expect_verdicts(const std::string& guest, const std::vector<Change>& changes) {
  EXPECT_EQ(refusal(guest), "");
  for (const auto& [from, to, message] : changes) {
    ASSERT_TRUE(contains(guest, from)) << from;
    const std::string said = refusal(replace_all(guest, from, to));
    EXPECT_TRUE(message.empty() ? said.empty() : contains(said, message)) << to << ": " << said;
  }
}

TEST(IgvmPlan, RefusesTheOpenhclGuestsThatIgvmfilegenRefuses) {
  const std::string count = R"("memory_page_count": 16384)";
  const std::string inner = R"(, "linux": {"use_initrd": true, "command_line": ""})";
  const std::string policy = R"(, "product_policy": {"sivm": {"require_ephemeral_vmgs": true,
      "require_secure_boot": true, "require_secure_boot_vars": true,
      "require_bcd_integrity": false, "custom_uefi_json": )";
  expect_verdicts(
      kOpenhclGuest,
      {{R"("max_vtl": 2)", R"("max_vtl": 1)", "`max_vtl` of 1"},
       {R"("max_vtl": 2)", R"("max_vtl": 0)", ""},
       {R"("max_vtl": 2)", R"("max_vtl": "2")", "whole number"},
       {R"("guest_svn": 1)", R"("guest_svn": 4294967296)", "4294967295 at most"},
       {R"("guest_svn": 1,)", "", "no `guest_svn`"},
       {R"("policy": 196639,)", "", "no `policy`"},
       {"46", "null", "without `shared_gpa_boundary_bits`"},
       {"false", "0", "true or false"},
       {R"("restricted")", R"("restrict")", "did you mean `restricted`"},
       {R"("restricted")", R"("normal", "secure_avic": "enabled", "novel": 1)", ""},
       {R"("restricted")", R"("normal", "secure_avic": null)", "takes no null"},
       {kSnpSettings, R"("snp")", "needs its settings"},
       {kSnpSettings, R"("SNP")", "did you mean `snp`"},
       {kSnpSettings, R"({"none": null})", ""},
       {kSnpSettings, R"({"none": {}})", "has no settings"},
       {kSnpSettings, R"({"tdx": {"enable_debug": true}})", "no `sept_ve_disable`"},
       {"openhcl", "openhlc", "did you mean `openhcl`"},
       {"16384", "1048576", "less than 4 GiB"},
       {count, count + R"(, "memory_page_base": 100)", "multiple of 512"},
       {count, count + R"(, "memory_page_base": null, "linux": null)", ""},
       {count, count + inner, ""},
       {count, count + inner + R"(, "uefi": true)", "both `uefi` and `linux`"},
       {count, count + R"(, "command_line": ")" + std::string(4092, 'x') + '"', ""},
       {count, count + R"(, "command_line": ")" + std::string(4093, 'x') + '"', "4092 at most"},
       {count, count + policy + R"("e30="}})", ""},
       {count, count + policy + R"("{ }{"}})", "not base64"},
       {count, count + policy + '"' + std::string(8000, 'e') + "\"}}", "of 6000 bytes"},
       {"46", "64", "beyond 64 bits"},
       {count, count + R"(, "memory_page_base": 4503599627370496)", "`memory_page_base`"},
       {count, count + policy + R"(""}})", "empty `custom_uefi_json`"},
       {count, count + policy + R"("e30=", "novel": 1}})", "no key `novel`"}});
}

TEST(IgvmPlan, RefusesTheLinuxDirectGuestsThatIgvmfilegenRefuses) {
  expect_verdicts(kDirectGuest,
                  {{R"("max_vtl": 0)", R"("max_vtl": 2)", "above VTL 0"},
                   {"normal", "restricted", "restricted injection"},
                   {R"("normal")", R"("normal", "secure_avic": "enabled")", "secure AVIC"},
                   {R"("normal")", R"("normal", "shared_gpa_boundary_bits": 46)", "boundary"},
                   {R"({"snp": {)", R"({"vbs": {)", "without SNP"},
                   {R"("processor_count": 1)", R"("processor_count": 0)", "`processor_count`"},
                   {": 51", ": 32", ""},
                   {": 51", ": 31", "32 to 51"},
                   {": 51", ": 52", "32 to 51"},
                   {"100001", "1048575", ""},
                   {R"("a")", "[97, 98]", ""},
                   {R"("a")", R"("a\u0000")", "NUL"},
                   {R"("a")", '"' + std::string(4095, 'x') + '"', ""},
                   {R"("a")", '"' + std::string(4096, 'x') + '"', "4095 at most"}});
}

TEST(IgvmPlan, KnowsWhichGuestsGoTogether) {
  const std::string none = replace_all(kOpenhclGuest, kSnpSettings, R"("none")");
  const std::string vbs = replace_all(none, R"("none")", R"({"vbs": {"enable_debug": false}})");
  EXPECT_EQ(refusal(none + "," + kOpenhclGuest), "");
  EXPECT_TRUE(contains(refusal(kOpenhclGuest + "," + kOpenhclGuest), "a second guest"));
  EXPECT_TRUE(contains(refusal(none + "," + vbs), "guest_configs[1]: igvmfilegen refuses"));
  EXPECT_TRUE(contains(refusal(none + "," + kDirectGuest), "beside another guest"));
  EXPECT_TRUE(contains(refusal(kOpenhclGuest, Arch::aarch64), "`snp` on aarch64"));
  EXPECT_TRUE(contains(refusal(kDirectGuest, Arch::aarch64), "on aarch64"));
  EXPECT_TRUE(contains(refusal(none, Arch::aarch64), "no guest of its own"));
  EXPECT_EQ(refusal(replace_all(none, "16384", R"(16384, "uefi": true)"), Arch::aarch64), "");
}

GuestLoad load_with(uint64_t image) {
  GuestLoad load;
  load.kernel.parts = {{128 * kMiB, 4 * kMiB, {}}, {134 * kMiB, 2 * kMiB, {}}};
  load.image = image;
  return load;
}

TEST(IgvmPlan, CountsOnlyLoadedPagesTowardTheLimitOfOpenhclOnSnp) {
  const uint64_t room = 21845 * kPageSize - 6 * kMiB;
  EXPECT_NO_THROW(plan_of(kOpenhclGuest).fit_memory(load_with(room), false));
  EXPECT_THROW(plan_of(kOpenhclGuest).fit_memory(load_with(room + 1), false), Error);
  EXPECT_NO_THROW(plan_of(kDirectGuest).fit_memory(load_with(room + 1), true));
}

TEST(IgvmPlan, GivesALinuxDirectGuestMemoryUpToItsInitrd) {
  IgvmPlan plan = IgvmPlan::snp_linux_direct("/init");
  plan.fit_memory(load_with(kMiB), false);
  EXPECT_EQ(plan.guests().at(0).memory, 138 * kMiB);
  EXPECT_NO_THROW(plan.validate());
  EXPECT_TRUE(plan.is_default_for("/init"));
  EXPECT_FALSE(plan.is_default_for("/sbin/init"));
  EXPECT_FALSE(plan_of(kDirectGuest).is_default_for("/init"));
}

Tree with_program(const char* path) {
  Tree tree;
  tree.set(ImagePath(path), Entry::file({}, 0755));
  return tree;
}

TEST(IgvmStart, NeedsEvidenceOfSupportForTheIsolation) {
  IgvmGuest guest = plan_of(kDirectGuest).guests().at(0);
  Kernel kernel;
  const auto obstacles = [&] { return start_obstacles(guest, with_program("/init"), &kernel); };
  EXPECT_FALSE(obstacles().at(0).is_certain);
  kernel.config = KernelConfig::parse(Bytes("CONFIG_AMD_MEM_ENCRYPT=y\n"), "config");
  EXPECT_TRUE(obstacles().empty());
  kernel.config->assume(KernelVersion{5, 15});
  EXPECT_TRUE(obstacles().at(0).is_certain);

  const std::string names = "ffffffff81000000 T _stext\nffffffff81000100 T start_kernel\n";
  kernel.symbols = KallsymsTable::parse(names + "ffffffff81000200 T snp_set_memory_shared\n");
  EXPECT_TRUE(obstacles().empty());
  guest.policy = kSnpAllowsSmt;
  EXPECT_TRUE(contains(obstacles().at(0).cause, "bit 17"));
  guest.isolation = "tdx";
  EXPECT_TRUE(contains(obstacles().at(0).cause, "no TDX support"));
}

TEST(IgvmStart, NeedsTheInitThatTheGuestWillRun) {
  IgvmGuest guest;
  const auto starts = [&] { return start_obstacles(guest, with_program("/app"), nullptr).empty(); };
  guest.command_line = "root=/dev/sda";
  EXPECT_FALSE(starts());
  guest.role = IgvmGuest::Role::linux_direct;
  EXPECT_TRUE(starts());
  guest.command_line = "";
  EXPECT_FALSE(starts());
  guest.command_line = "rdinit=/app";
  EXPECT_TRUE(starts());
}

}  // namespace
}  // namespace pack::inline formats
