#include "formats/perfdata/recording.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <set>

#include "base/text.h"
#include "formats/archive/codec.h"
#include "recording_writer.h"

namespace pack::inline formats {
namespace {

using Numbers = std::vector<uint64_t>;

Recording read_bytes(const std::string& bytes) {
  return Recording::read(Bytes(bytes), "perf.data");
}

Numbers each_sample(const Recording& recording, uint64_t Sample::*field) {
  Numbers values;
  recording.for_each_sample(1, [&](size_t, const Sample& seen) { values.push_back(seen.*field); });
  return values;
}

RecordingWriter with_samples_at(const Numbers& times) {
  RecordingWriter writer;
  for (const uint64_t time : times) writer.sample({time});
  return writer;
}

std::string sized(const std::string& text) {
  return packed(static_cast<uint32_t>(padded(text).size())) + padded(text);
}

std::string path_at(const Recording& recording, uint32_t pid, uint64_t address, uint64_t time) {
  const AddressSpace* space = recording.timeline.address_space(pid, time);
  const Mapping* mapping = space != nullptr ? space->find(address, time) : nullptr;
  return mapping != nullptr ? recording.files[mapping->file].path : "";
}

TEST(Recording, AFileAndAPipeGiveEveryFieldOfASample) {
  RecordingWriter writer;
  writer.sample({.time = 5000,
                 .chain = {PERF_CONTEXT_KERNEL, 0xf1, 0xf2, PERF_CONTEXT_USER, 0xa1},
                 .period = 77,
                 .pid = 10,
                 .tid = 11,
                 .cpu = 3,
                 .mode = PERF_RECORD_MISC_KERNEL});
  for (const std::string& bytes : {writer.file(), writer.pipe()}) {
    Strings seen;
    read_bytes(bytes).for_each_sample(1, [&](size_t, const Sample& sample) {
      seen.push_back(fmt::format("{}/{} on {} at {} for {}: {:x}", sample.pid, sample.tid,
                                 sample.cpu, sample.time, sample.period, sample.address));
      sample.for_each_caller([&](Domain domain, uint64_t address, bool is_first) {
        seen.push_back(fmt::format("{} {:x}{}", domain == Domain::kernel ? "kernel" : "user",
                                   address, is_first ? " first" : ""));
      });
    });
    EXPECT_EQ(seen, (Strings{"10/11 on 3 at 5000 for 77: f1", "kernel f1 first", "kernel f2",
                             "user a1 first"}));
  }
}

TEST(Recording, WithoutAPeriodOrATimeASampleHasItsEventsPeriodAndItsPlace) {
  RecordingWriter writer{{software_event(PERF_COUNT_SW_CPU_CLOCK, PERF_SAMPLE_IP)}};
  writer.sample({.time = 900, .period = 5});
  writer.sample({.time = 800, .period = 6});
  const Recording recording = writer.read();
  EXPECT_FALSE(recording.events.have_times());
  EXPECT_EQ(each_sample(recording, &Sample::period), (Numbers{250, 250}));
  EXPECT_EQ(each_sample(recording, &Sample::time), (Numbers{1, 2}));
}

TEST(Recording, SamplesGoToTheEventOfTheirId) {
  RecordingWriter writer{{software_event(), software_event(PERF_COUNT_SW_PAGE_FAULTS)}};
  for (const size_t event : {1U, 0U, 1U}) writer.sample({.time = 1, .event = event});
  const Recording recording = writer.read();
  Strings seen;
  for (const Event& event : recording.events.all()) {
    seen.push_back(fmt::format("{} {} {}", event.name, event.samples, event.counts_time));
  }
  EXPECT_EQ(seen, (Strings{"cpu-clock 1 true", "page-faults 2 false"}));
}

TEST(Recording, EachMemberOfAGroupGetsWhatItsCounterGained) {
  RecordingWriter writer{{software_event(), software_event(PERF_COUNT_SW_PAGE_FAULTS)}};
  for (perf_event_attr& event : writer.events) {
    event.sample_type |= PERF_SAMPLE_READ;
    event.read_format = PERF_FORMAT_GROUP | PERF_FORMAT_ID | PERF_FORMAT_TOTAL_TIME_ENABLED;
  }
  for (const auto& [time, clock, faults] :
       {std::tuple(30UL, 900UL, 12UL), {10, 250, 5}, {20, 500, 5}}) {
    writer.sample({.time = time, .counters = packed(2UL, 0UL, clock, 1UL, faults, 2UL)});
  }
  const Recording recording = writer.read();
  std::set<std::string> seen;
  recording.for_each_sample(1, [&](size_t, const Sample& sample) {
    seen.insert(fmt::format("{} at {}: {}", sample.event, sample.time, sample.period));
  });
  EXPECT_EQ(seen, (std::set<std::string>{"0 at 10: 250", "0 at 20: 250", "0 at 30: 400",
                                         "1 at 10: 5", "1 at 30: 7"}));
  EXPECT_EQ(recording.events.all()[1].samples, 2U);
}

TEST(Recording, OnlyEventsOfKindsOfCoreWereTypedOtherwise) {
  for (const auto& [name, typed] :
       std::map<std::string, std::string>{{"cpu_atom/cycles/", "cycles"},
                                          {"cpu_core/cycles/Pu", "cycles:Pu"},
                                          {"armv8_cortex_a72/cycles/", "cycles"},
                                          {"cpu_core/event=0x3c/", "cpu_core/event=0x3c/"},
                                          {"uncore_imc/reads/", "uncore_imc/reads/"}}) {
    EXPECT_EQ(Event{name}.typed_name(), typed);
  }
}

TEST(Recording, TheStackCopyIsFoundAfterRawDataAndBranches) {
  RecordingWriter writer;
  writer.events[0].sample_type |=
      PERF_SAMPLE_RAW | PERF_SAMPLE_BRANCH_STACK | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
  writer.events[0].sample_regs_user = 0b101;
  const std::string start = packed(4U, 0U, 1UL, 0UL, 0UL, 0UL, 2UL) + "firstregotherreg";
  writer.sample({.rest = start + packed(16UL) + "0123456789abcdef" + packed(8UL)});
  writer.sample({.rest = start + packed(16UL) + "0123456789abcdef" + packed(16UL)});
  Strings seen;
  writer.read().for_each_sample(1, [&](size_t, const Sample& sample) {
    seen.push_back(fmt::format("{} {} {}", sample.registers, sample.stack, sample.stack_was_cut));
  });
  EXPECT_EQ(seen,
            (Strings{"firstregotherreg 01234567 false", "firstregotherreg 0123456789abcdef true"}));
}

TEST(Recording, ADeferredChainJoinsItsSampleUnlessAnExecCameFirst) {
  constexpr auto kDeferredMark = static_cast<uint64_t>(-640);
  constexpr uint32_t kDeferredChain = 22;
  RecordingWriter writer;
  writer.exec(1, 7, "old");
  for (const uint64_t cookie : {1U, 2U, 3U}) {
    writer.sample({10 * cookie, {PERF_CONTEXT_KERNEL, 0xf0, kDeferredMark, cookie}});
  }
  writer.add(kDeferredChain, 0, 11, packed(1UL, 2UL, 0xa1UL, 0xa2UL));
  writer.exec(31, 7, "new");
  writer.add(kDeferredChain, 0, 32, packed(3UL, 1UL, 0xb1UL));
  std::vector<Numbers> chains;
  writer.read().for_each_sample(1, [&](size_t, const Sample& sample) {
    chains.emplace_back();
    sample.for_each_caller([&](Domain, uint64_t at, bool) { chains.back().push_back(at); });
  });
  EXPECT_EQ(chains, (std::vector<Numbers>{{0xf0, 0xa1, 0xa2}, {0xf0}, {0xf0}}));
}

TEST(Recording, CompressedRecordsMayEndInTheMiddleOfASample) {
  const std::string stream = compress({Codec::zstd, 1}, with_samples_at({30, 10, 20}).records);
  for (const uint32_t type : {kCompressedRecord, kPaddedCompressedRecord}) {
    RecordingWriter writer;
    for (size_t at = 0; at < stream.size(); at += 13) {
      const std::string piece = stream.substr(at, 13);
      writer.records += RecordingWriter::record(
          type, 0, type == kCompressedRecord ? piece : packed(piece.size()) + padded(piece));
    }
    const Recording recording = writer.read();
    EXPECT_EQ(each_sample(recording, &Sample::time), (Numbers{30, 10, 20}));
    EXPECT_EQ(std::pair(recording.first_time, recording.last_time), std::pair(10UL, 30UL));
    EXPECT_EQ(recording.damage, "");
  }
}

TEST(Recording, OneThatIsCutShortKeepsItsWholeRecords) {
  const RecordingWriter writer = with_samples_at({1, 2, 3});
  for (const auto& [bytes, damage] :
       {std::pair(writer.pipe(), "it ends in the middle of a record"),
        std::pair(writer.file(), "perf did not get to write its end")}) {
    const Recording recording = read_bytes(bytes.substr(0, bytes.size() - 5));
    EXPECT_EQ(each_sample(recording, &Sample::time), (Numbers{1, 2}));
    EXPECT_EQ(recording.damage, damage);
  }
}

TEST(Recording, DamagedAndLostSamplesAreCounted) {
  RecordingWriter writer = with_samples_at({1});
  writer.records += RecordingWriter::record(PERF_RECORD_SAMPLE, 0, packed(1UL, 0x1000UL));
  writer.add(PERF_RECORD_LOST, 0, 2, packed(1UL, 4UL));
  writer.add(PERF_RECORD_LOST, 0, 3, packed(1UL, 5UL));
  // perf tells of the same losses again at the end.
  writer.add(PERF_RECORD_LOST_SAMPLES, 0, 0, packed(9UL));
  const Recording recording = writer.read();
  EXPECT_EQ(each_sample(recording, &Sample::time), Numbers{1});
  EXPECT_EQ(recording.unreadable_samples, 1U);
  EXPECT_EQ(recording.lost_samples, 9U);
}

TEST(Recording, WhatIsNoRecordingIsRefusedWithTheCause) {
  const std::string file = with_samples_at({1}).file();
  EXPECT_EQ(error_of([&] { read_bytes("oops\n" + file); }),
            "perf.data has 5 bytes of something else before the recording starts");
  EXPECT_EQ(error_of([&] { read_bytes(file.substr(0, 120)); }),
            "perf.data is cut short or damaged within its header");
  EXPECT_EQ(error_of([&] { read_bytes("PERFILE2" + packed(16UL)); }),
            "perf.data is cut short or damaged: it describes no event");
  EXPECT_TRUE(contains(error_of([&] { read_bytes("2ELIFREP" + file.substr(8)); }), "big-endian"));
}

TEST(Recording, TheEndOfAFileHasNamesAndBuildIds) {
  RecordingWriter writer;
  writer.map(7, {0x1000, 0x2000}, "/bin/app");
  writer.map(7, {0x3000, 0x4000}, "/lib/own.so", "\x01\x02\x03");
  std::string id(20, '\xab');
  id.resize(24);
  const Recording recording = read_bytes(writer.file(
      {{2, RecordingWriter::record(0, PERF_RECORD_MISC_USER, packed(-1) + id + padded("/bin/app"))},
       {3, sized("guest")},
       {4, sized("6.1.0")},
       {6, sized("aarch64")},
       {12, packed(1U, 8U, 0UL, 0U) + sized("cpu-clock:u")}}));
  EXPECT_EQ(recording.host_name, "guest");
  EXPECT_EQ(recording.kernel.release, "6.1.0");
  EXPECT_EQ(recording.arch, Arch::aarch64);
  EXPECT_EQ(recording.events.all()[0].name, "cpu-clock:u");
  ASSERT_EQ(recording.files.size(), 2U);
  EXPECT_EQ(recording.files[0].build_id, "abababababababababababababababababababab");
  EXPECT_EQ(recording.files[1].build_id, "010203");
}

TEST(Recording, TheKernelAndItsModulesAreToldApart) {
  RecordingWriter writer;
  writer.map_in_kernel(0xf000, 0x500, 0xf010, "[kernel.kallsyms]_stext");
  writer.map_in_kernel(0xa000, 0x100, 0, "/lib/modules/6.1/virtio-blk.ko.xz");
  const RecordedKernel kernel = writer.read().kernel;
  EXPECT_EQ(kernel.reference_symbol, "_stext");
  EXPECT_EQ(kernel.reference_address, 0xf010U);
  EXPECT_EQ(kernel.end, 0xf500U);
  ASSERT_EQ(kernel.modules.size(), 1U);
  EXPECT_EQ(kernel.modules[0].name, "virtio_blk");
  EXPECT_EQ(kernel.modules[0].end, 0xa100U);
}

TEST(Recording, AnIdThatTwoModulesHaveBelongsToTheFirst) {
  RecordingWriter writer;
  std::string identity = packed(2U) + "\x01\x02";
  identity.resize(24);
  for (const char* name : {"[first]", "[second]"}) {
    writer.add(PERF_RECORD_MMAP2, PERF_RECORD_MISC_KERNEL | PERF_RECORD_MISC_MMAP_BUILD_ID, 0,
               packed(-1, 0, 0xa000UL, 0x100UL, 0UL) + identity + packed(0UL) + padded(name));
  }
  const RecordedKernel kernel = writer.read().kernel;
  EXPECT_EQ(kernel.modules.at(0).build_id, "0102");
  EXPECT_EQ(kernel.modules.at(1).build_id, "");
}

TEST(RecorderNotes, TellWhichFileEachMappingWas) {
  RecordingWriter writer;
  for (const uint64_t inode : {1U, 2U, 3U, 4U}) writer.map_inode(inode << 12, inode, "/a b");
  writer.note("file 1 0 ab12 /a b");
  writer.note("file 2 0 code:ff /a b");
  writer.note("file 3 0 ab12 /a b");
  writer.note("file 3 0 cd34 /a b");
  writer.note("what a later pack-record says");
  Strings seen;
  for (const RecordedFile& file : writer.read().files) {
    seen.push_back(
        fmt::format("{}/{}/{}", file.build_id, file.code_checksum.value_or(0), file.was_replaced));
  }
  EXPECT_EQ(seen, (Strings{"ab12/0/false", "/255/false", "/0/true", "/0/true"}));
}

TEST(RecorderNotes, GiveAHistoryOfModulesOnlyIfItIsWholeAndOfTheSamplesClock) {
  RecordingWriter writer;
  writer.events[0].use_clockid = 1;
  writer.events[0].clockid = CLOCK_MONOTONIC;
  for (const char* note : {"load 1 2 brd a000 100", "id brd ab12", "section brd b000 .init.text",
                           "live 3 4 brd", "unload 5 6 brd", "load 7 8 brd c000 100"}) {
    writer.note(note);
  }
  EXPECT_FALSE(writer.read().kernel.module_history);
  writer.note("modules");
  const auto history = writer.read().kernel.module_history.value_or(std::vector<ModuleLoad>());
  ASSERT_EQ(history.size(), 2U);
  EXPECT_EQ(history[0].build_id, "ab12");
  EXPECT_EQ(history[0].sections.at(".init.text"), 0xb000U);
  EXPECT_EQ((std::vector{history[0].loaded, history[0].initialised, history[0].unloaded,
                         history[1].unloaded}),
            (std::vector<Moment>{{1, 2}, {3, 4}, {5, 6}, kNever}));
  writer.events[0].use_clockid = 0;
  EXPECT_FALSE(writer.read().kernel.module_history);
}

TEST(RangeHistory, EveryVersionAgreesWithAPlainArray) {
  constexpr uint64_t kSize = 64;
  RangeHistory history;
  std::vector<std::pair<RangeHistory::Version, std::vector<uint32_t>>> versions{
      {RangeHistory::kEmpty, std::vector(kSize, RangeHistory::kNothing)}};
  for (uint32_t i = 0; i < 300; ++i) {
    auto [version, values] = versions[i - i * 7 % 5 % (i + 1)];
    const uint64_t start = i * 37 % kSize;
    const uint64_t end = std::min(kSize, start + 1 + i * 11 % 23);
    std::ranges::fill(std::span(values).subspan(start, end - start), i);
    versions.emplace_back(history.set(version, start, end, i), values);
  }
  for (const auto& [version, values] : versions) {
    for (uint64_t at = 0; at < kSize; ++at) ASSERT_EQ(history.at(version, at), values[at]);
  }
}

TEST(Timeline, AnAddressBelongsToWhatWasMappedThereAtTheTime) {
  RecordingWriter writer;
  // Each CPU's records come in turn, so the later mapping can come first.
  writer.map(7, {.start = 0x2000, .end = 0x3000, .time = 20}, "/second");
  writer.map(7, {.start = 0x1000, .end = 0x4000, .time = 10}, "/first");
  writer.map(7, {.start = 0x5000, .end = 0x6000, .time = 10}, "/data", "", PROT_READ);
  const Recording recording = writer.read();
  EXPECT_EQ(path_at(recording, 7, 0x2000, 9), "");
  EXPECT_EQ(path_at(recording, 7, 0x2000, 19), "/first");
  EXPECT_EQ(path_at(recording, 7, 0x2000, 20), "/second");
  EXPECT_EQ(path_at(recording, 7, 0x3000, 20), "/first");
  EXPECT_EQ(path_at(recording, 7, 0x4000, 20), "");
  EXPECT_EQ(path_at(recording, 7, 0x5000, 20), "");
}

TEST(Timeline, AChildHasWhatItsParentHadUntilItsExec) {
  RecordingWriter writer;
  writer.exec(1, 7, "sh");
  writer.map(7, {.start = 0x1000, .end = 0x2000, .time = 2}, "/bin/sh");
  writer.fork(10, 8, 7);
  writer.map(7, {.start = 0x1000, .end = 0x2000, .time = 11}, "/later");
  writer.exec(20, 8, "ls");
  const Recording recording = writer.read();
  EXPECT_EQ(path_at(recording, 8, 0x1000, 15), "/bin/sh");
  EXPECT_EQ(path_at(recording, 8, 0x1000, 20), "");
  EXPECT_EQ(recording.timeline.thread_name(8, 9), nullptr);
  EXPECT_EQ(*recording.timeline.thread_name(8, 15), "sh");
  EXPECT_EQ(*recording.timeline.thread_name(8, 20), "ls");
}

}  // namespace
}  // namespace pack::inline formats
