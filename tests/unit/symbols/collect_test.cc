#include "symbols/find/collect.h"

#include <gmock/gmock.h>

#include "formats/perfdata/recording_writer.h"
#include "samples.h"
#include "symbols/find/guest_files.h"
#include "symbols/find/host_files.h"
#include "symbols/find/running_kernel.h"

namespace pack::symbols::samples {
namespace {

using test::build_elf;
using test::thrown_by;
using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;
using testing::IsEmpty;
using What = SymbolNeed::What;

// pack opens perf's cache once, so all tests share it.
const fs::path& home_with_perf_cache() {
  static const TempDir home;
  make_directories(home / ".debug/.build-id");
  return home.path();
}

Items kernel_with_vdso_and_module() {
  BundleItem kernel = kernel_named("6.1.0-tiny");
  kernel.vdso = kVdso;
  return {{kKernel, kernel},
          keyed(released("in/vdso.so"), ""),
          keyed(released("in/tiny.ko"), "/lib/modules/tiny.ko")};
}

TEST(Needs, AreWhatTheSamplesAndTheirCallersHit) {
  constexpr uint64_t kInVdso = 0x7fff00000000;
  constexpr uint64_t kInModule = 0xffffffffc0000000;
  RecordingWriter writer;
  writer.map(7, {0x1000, 0x2000}, "/bin/app", "\xab\x12");
  writer.map(7, {0x2000, 0x3000}, "/lib/unused.so");
  writer.map(7, {kInVdso, kInVdso + 0x1000}, "[vdso]");
  writer.map(7, {0x4000, 0x5000}, "//anon");
  writer.map_in_kernel(kInModule, 0x1000, 0, "[tiny]");
  writer.sample({.time = 1, .chain = {PERF_CONTEXT_USER, kInVdso, 0x4000, 0x1000}});
  writer.sample(
      {.time = 2, .chain = {PERF_CONTEXT_KERNEL, kInModule}, .mode = PERF_RECORD_MISC_KERNEL});
  Strings needs;
  for (const SymbolNeed& need : needs_of(writer.read())) {
    needs.push_back(need.str() + "=" + need.build_id);
  }
  EXPECT_THAT(needs, ElementsAre("/bin/app=ab12", "module tiny=", "[vdso]=", "kernel ="));
}

TEST(Needs, WithoutABuildIdTheyAreMatchedByPathNameOrKernel) {
  Bundle bundle = bundle_with(kernel_with_vdso_and_module());
  bundle.add({program_with_id("ab12")});
  const std::vector<std::pair<SymbolNeed, Strings>> cases{
      {{What::file, "/bin/app", ""}, {"ab12"}},
      {{What::file, "/bin/app", "cd34"}, {}},
      {{What::module, "tiny", "", "", "6.1.0-tiny"}, {kModule}},
      {{What::module, "tiny", "", "", "6.2"}, {}},
      {{What::kernel, "", "", "", "6.1.0-tiny"}, {kKernel}},
      {{What::vdso, "[vdso]", "", kKernel}, {kVdso}},
      {{What::vdso, "[vdso]", "", "cd34"}, {}},
      {{What::guest_kernel, "", "", kKernel}, {kKernel}}};
  for (const auto& [need, keys] : cases) EXPECT_EQ(keys_for(need, bundle), keys) << need.str();
}

TEST(Needs, ARecordingIsOfThisBootIfItsLastSampleIsAsOldAsItsFile) {
  const TempDir folder;
  write_file(folder / "perf.data", RecordingWriter().file());
  Recording recording = Recording::open(folder / "perf.data");
  recording.host_name = trim(read_file("/proc/sys/kernel/hostname").view());
  recording.kernel.release = running_release();
  timespec uptime{};
  clock_gettime(CLOCK_MONOTONIC_RAW, &uptime);
  recording.last_time = static_cast<uint64_t>(uptime.tv_sec) * 1'000'000'000;
  EXPECT_TRUE(is_of_this_boot(recording));
  recording.host_name += "-other";
  EXPECT_FALSE(is_of_this_boot(recording));
  recording.host_name.resize(recording.host_name.size() - 6);
  recording.last_time += 3600'000'000'000;
  EXPECT_FALSE(is_of_this_boot(recording));
}

class Collecting : public testing::Test {
 protected:
  Collected collected(const SymbolNeed& need) const {
    return collect({need}, bundles_, Holds::full, Holds::names);
  }

  test::CapturedLog log_;
  TempDir folder_;
  Variable home_{"HOME", home_with_perf_cache()};
  Variable servers_{"DEBUGINFOD_URLS", ""};
  std::vector<Bundle> bundles_;
};

TEST_F(Collecting, AFileOfThisHostCountsOnlyWithTheRecordedBuildId) {
  const std::string path = folder_ / "app";
  write_file(path, released("in/stripped"));
  write_file(path + ".dbg", released("in/stripped-symbols"));
  EXPECT_EQ(holdings(collected({What::file, path, kStripped}).items),
            (Holdings{{kStripped, path + " full"}}));
  for (const std::string id : {"ab12", ""}) {
    const Collected missing = collected({What::file, path, id});
    EXPECT_THAT(missing.items, IsEmpty());
    EXPECT_THAT(missing.rows.at(0).cause, HasSubstr(id.empty() ? "no build id" : "id ab12"));
  }
}

TEST_F(Collecting, AStaleDebugFileOfThisHostIsLeftOutWithAWarning) {
  const std::string path = folder_ / "app";
  write_file(path, build_elf({.build_id = "ab12", .stripped = true}));
  write_file(path + ".dbg", released("in/stripped-symbols"));
  EXPECT_EQ(find_on_host(BundleItem::Kind::file, path, "ab12", Holds::full)->holds, Holds::code);
  EXPECT_THAT(log_.messages("file-not-used"), ElementsAre(HasSubstr("app.dbg is not the debug")));
}

TEST_F(Collecting, AFileOfThisHostThatCannotBeReadIsNotTakenForAbsent) {
  // Nobody may read its first byte, not even root.
  EXPECT_FALSE(find_on_host(BundleItem::Kind::file, "/proc/self/mem", "ab12", Holds::full));
  EXPECT_THAT(log_.messages("file-not-used"), ElementsAre(HasSubstr("/proc/self/mem")));
}

TEST_F(Collecting, PerfSCacheHasWhatIsGoneFromItsPath) {
  const fs::path cache = perf_cache_directory();
  write_file(cache / "gone/c0ffee/elf", build_elf({.build_id = "c0ffee"}));
  make_symlink(cache / ".build-id/c0/ffee", "../../gone/c0ffee");
  write_file(cache / "[kernel.kallsyms]/decade/kallsyms", kallsyms_at(0));
  EXPECT_EQ(holdings(collected({What::file, folder_ / "gone", "c0ffee"}).items).at("c0ffee"),
            (folder_ / "gone names").native());
  EXPECT_EQ(holdings(collected({What::kernel, "0.1", "decade"}).items).at("decade"), "0.1 names");
}

TEST_F(Collecting, APathThatIsAmbiguousMatchesNothing) {
  bundles_ = {bundle_with({keyed(released("in/app"), "/bin/app")})};
  EXPECT_EQ(collected({What::file, "/bin/app", ""}).rows.at(0).key, kApp);
  EXPECT_THAT(log_.messages("matched-by-name"), ElementsAre(HasSubstr("/bin/app")));
  bundles_.push_back(bundle_with({program_with_id("ab12")}));
  const Collected::Row row = collected({What::file, "/bin/app", ""}).rows.at(0);
  EXPECT_EQ(row.key, "");
  EXPECT_THAT(row.cause, HasSubstr("could be any of"));
}

TEST_F(Collecting, AKernelIsNotedEvenWithoutItsNames) {
  EXPECT_EQ(holdings(collected({What::kernel, "0.1", "ab12", "ab12", "0.1"}).items),
            (Holdings{{"ab12", "0.1 nothing"}}));
  const SymbolNeed vdso{What::vdso, "[vdso]", "", kKernel, "0.1"};
  EXPECT_THAT(collected(vdso).rows.at(0).cause, HasSubstr("its kernel is not at hand"));
  bundles_ = {bundle_with(kernel_with_vdso_and_module())};
  EXPECT_EQ(bundle_with(collected(vdso).items).find(kKernel)->vdso, kVdso);
}

class GuestBoots : public testing::Test {
 protected:
  fs::path file(const char* name, const std::string& text) const {
    write_file(folder_ / name, text);
    return folder_ / name;
  }
  Diagnostic refusal() const {
    return thrown_by([&] { guest_files(bundle_, boot_); });
  }

  test::CapturedLog log_;
  TempDir folder_;
  Bundle bundle_ = bundle_with(kernel_with_vdso_and_module());
  GuestBoot boot_;
};

TEST_F(GuestBoots, TheBundleAloneWillDoOnlyWithoutKaslr) {
  EXPECT_EQ(refusal().id, "kaslr");
  boot_.had_no_kaslr = true;
  boot_.modules = file("modules",
                       "tiny 8192 0 - Live 0xffffffffc0000000\n"
                       "other 4096 0 - Live 0xffffffffc0008000\n");
  const GuestFiles files = guest_files(bundle_, boot_);
  EXPECT_EQ(files.kallsyms, kallsyms_at(0) +
                                "ffffffffc0000000 t tiny_poll\t[tiny]\n"
                                "ffffffffc0000004 t tiny_start\t[tiny]\n");
  EXPECT_EQ(files.modules, "tiny 21 0 - Live 0xffffffffc0000000\n");
  EXPECT_THAT(log_.messages("missing-symbols"), ElementsAre(HasSubstr("no names: other")));

  bundle_ = bundle_with({{"ab12", kernel_named("6.1", 0x200000)}});
  EXPECT_THAT(refusal().cause, HasSubstr("addresses of another boot"));
}

TEST_F(GuestBoots, TheListsOfABootGiveItsAddresses) {
  const std::string modules = "ffffffffc0000010 t a\t[one]\nffffffffc0002000 t b\t[two]\n";
  boot_.kallsyms =
      file("kallsyms", "0000000000001000 A per_cpu\n" + kallsyms_at(0x200000) + modules);
  EXPECT_EQ(guest_files(bundle_, boot_).kallsyms, kallsyms_at(0x200000) + modules);
  EXPECT_THAT(guest_files(bundle_, boot_).modules,
              EndsWith("two 4096 0 - Live 0xffffffffc0002000\n"));

  const std::string two = "two 4096 0 - Live 0xffffffffc0002000\n";
  boot_.modules = file("modules", "one 65536 0 - Live 0xffffffffc0000000\n" + two);
  EXPECT_EQ(guest_files(bundle_, boot_).modules, "one 8192 0 - Live 0xffffffffc0000000\n" + two);
  boot_.modules = file("modules", two);
  EXPECT_THAT(refusal().cause, HasSubstr("disagree on where module one is"));
}

TEST_F(GuestBoots, AListOfAnotherKernelOrWithoutAddressesIsRefused) {
  boot_.kallsyms = file("kallsyms", replace_all(kallsyms_at(0), "200 T", "210 T"));
  EXPECT_EQ(refusal().id, "wrong-kernel");
  boot_.kallsyms = file("kallsyms", "0000000000000000 T _stext\n");
  EXPECT_EQ(refusal().id, "no-kernel-addresses");
}

TEST_F(GuestBoots, OfSeveralKernelsOneMustBePicked) {
  bundle_.add("ab12", kernel_named("6.2"));
  EXPECT_EQ(refusal().id, "several-kernels");
  EXPECT_EQ(pick_kernel(bundle_, "6.2"), "ab12");
  EXPECT_EQ(pick_kernel(bundle_, kKernel), kKernel);
  EXPECT_EQ(thrown_by([&] { pick_kernel(bundle_, "6.3"); }).id, "no-such-item");
  bundle_ = {};
  EXPECT_EQ(refusal().id, "no-kernel");
}

}  // namespace
}  // namespace pack::symbols::samples
