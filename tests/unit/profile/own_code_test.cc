#include "own_code.h"

#include <fmt/core.h>
#include <gtest/gtest.h>
#include <link.h>

#include "base/hash.h"
#include "formats/perfdata/recording_writer.h"
#include "profile/model/report.h"
#include "profile/render/formats.h"

namespace pack::profile {
namespace {

Mapping code_of_this_program() {
  Mapping code;
  dl_iterate_phdr(
      [](dl_phdr_info* program, size_t, void* found) {
        for (const auto& segment : std::span(program->dlpi_phdr, program->dlpi_phnum)) {
          if (segment.p_type != PT_LOAD || (segment.p_flags & PF_X) == 0) continue;
          const uint64_t start = program->dlpi_addr + segment.p_vaddr;
          const uint64_t into_page = start % 4096;
          *static_cast<Mapping*>(found) = {start - into_page,
                                           align_up(start + segment.p_memsz, 4096),
                                           segment.p_offset - into_page};
        }
        return 1;
      },
      &code);
  return code;
}

// Two samples of this very program, as `perf record --call-graph dwarf` would take them.
class OwnCode : public testing::Test {
 protected:
  void SetUp() override {
    own_outer(snapshots_[0], snapshots_[1]);
    if (snapshots_[0].stack.empty()) GTEST_SKIP() << "own_code.cc reads only x86_64's registers";
    bundle_.add(to_hex(kId),
                symbols::item_of(*ElfFile::open(read_file("/proc/self/exe")), "/bin/tests"));
  }

  Profile profile_with(const NameSources& sources, uint32_t copy_size = 32768,
                       const std::string& id = kId) const {
    RecordingWriter writer;
    writer.events[0].sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
    writer.events[0].sample_regs_user = 0xff0fff;
    writer.events[0].sample_stack_user = copy_size;
    writer.map(7, code_of_this_program(), "/bin/tests", id);
    uint64_t time = 0;
    for (const Snapshot& snapshot : snapshots_) {
      std::array<uint64_t, 20> registers{};
      registers[6] = snapshot.frame_pointer;
      registers[7] = snapshot.stack_pointer;
      registers[8] = snapshot.address;
      std::string room = snapshot.stack;
      room.resize(copy_size);
      writer.sample({.time = ++time,
                     .chain = {PERF_CONTEXT_USER, snapshot.address},
                     .rest = packed(uint64_t{PERF_SAMPLE_REGS_ABI_64}, registers, room.size()) +
                             room + packed(std::min(room.size(), snapshot.stack.size()))});
    }
    return make_profile(writer.read(), sources, {});
  }

  static constexpr const char* kId = "this program";
  std::array<Snapshot, 2> snapshots_;
  symbols::Bundle bundle_;
};

// Innermost first.
Strings callers_in(const Profile& profile, size_t sample) {
  Strings callers;
  for (const uint32_t index : profile.stacks[profile.samples[sample].stack]) {
    const Profile::Frame& frame = profile.frames[index];
    callers.insert(
        callers.begin(),
        fmt::format("{}{} {}:{}", profile.functions[frame.function].name,
                    frame.is_inlined ? " (inlined)" : "",
                    fs::path(profile.files[frame.file]).filename().native(), frame.line));
  }
  return callers;
}

TEST_F(OwnCode, IsUnwoundToMainWithTheFileAndLineOfEachCall) {
  const Profile profile = profile_with({.bundles = {&bundle_}});
  for (const size_t i : {0U, 1U}) {
    const Strings callers = callers_in(profile, i);
    ASSERT_GE(callers.size(), 5U);
    EXPECT_TRUE(callers[0].starts_with("pack::profile::own_leaf own_code.cc:")) << callers[0];
    EXPECT_EQ(callers[1], fmt::format("pack::profile::own_inlined (inlined) own_code.cc:{}",
                                      snapshots_[i].inlined_line));
    EXPECT_EQ(callers[2],
              fmt::format("pack::profile::own_outer own_code.cc:{}", snapshots_[i].outer_line));
    EXPECT_TRUE(callers.back().starts_with("main ")) << callers.back();
  }
  EXPECT_EQ(profile.quality.unwound_and_named.samples, 2U);

  EXPECT_EQ(profile.stacks.size(), 2U);
  const std::string folded = folded_stacks(Summary(profile));
  EXPECT_TRUE(folded.ends_with(
      ";pack::profile::own_outer;pack::profile::own_inlined;pack::profile::own_leaf 2\n"))
      << folded;
}

TEST_F(OwnCode, WithoutInlinedFunctionsOnlyTheSymbolsAreRead) {
  const Profile profile = profile_with({.bundles = {&bundle_}, .with_inlined = false});
  Strings callers = callers_in(profile, 0);
  callers.resize(2);
  EXPECT_EQ(callers, (Strings{"pack::profile::own_leaf :0", "pack::profile::own_outer :0"}));
}

TEST_F(OwnCode, ACopyThatIsTooSmallEndsTheStackAndIsTheCause) {
  const Profile profile = profile_with({.bundles = {&bundle_}, .with_inlined = false}, 64);
  EXPECT_EQ(callers_in(profile, 0), Strings{"pack::profile::own_leaf :0"});
  EXPECT_EQ(quality_report(profile),
            "0 of 2 samples (0.0%) are fully unwound and named.\n"
            " 100.0%  the stack copy of 64 bytes is too small\n"
            "         record with `--call-graph dwarf,65528`\n");
}

TEST_F(OwnCode, AnotherBuildAtTheSamePathGivesNoName) {
  const Profile profile = profile_with({.bundles = {&bundle_}}, 64, "\x01\x02");
  EXPECT_EQ(callers_in(profile, 0), Strings{"[tests] :0"});
  ASSERT_EQ(profile.quality.shortfalls.size(), 1U);
  EXPECT_EQ(profile.quality.shortfalls[0].cause, "no symbols for /bin/tests (build id 0102)");
}

TEST_F(OwnCode, WithNoBuildIdAPathIsEvidenceOnlyIfTheUserSaysSo) {
  const Profile doubted = profile_with({.bundles = {&bundle_}}, 64, "");
  EXPECT_EQ(callers_in(doubted, 0), Strings{"[tests] :0"});
  EXPECT_TRUE(contains(doubted.quality.shortfalls.at(0).cure, "--by-path"));
  const Profile trusted = profile_with({.bundles = {&bundle_}, .by_path = true}, 32768, "");
  EXPECT_EQ(trusted.quality.unwound_and_named.samples, 2U);
}

}  // namespace
}  // namespace pack::profile
