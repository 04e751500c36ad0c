#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "formats/perfdata/stream_writer.h"

namespace pack {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Recording read(const std::string& bytes) {
  return Recording::read(Bytes(bytes), "log");
}

std::vector<uint64_t> times_in(const Recording& recording) {
  std::vector<uint64_t> times;
  recording.for_each_sample(1, [&](size_t, const Sample& sample) { times.push_back(sample.time); });
  return times;
}

std::string sample_at(uint64_t time) {
  RecordingWriter writer;
  writer.sample({.time = time});
  return writer.records;
}

std::string note_of(const std::string& text) {
  RecordingWriter writer;
  writer.note(text);
  return writer.records;
}

constexpr size_t kEndLines = 1;

LineWriter text_of(const std::vector<uint64_t>& times, uint16_t recording = 1) {
  LineWriter text{recording};
  text.add(block_of(RecordingWriter().pipe().substr(16) + note_of("stream x")), kVitalPacket);
  for (const uint64_t time : times) text.add(block_of(sample_at(time)), kSamplePacket);
  text.add(block_of(note_of("end")), kVitalPacket);
  return text;
}

std::string as_utf16(const std::string& text) {
  std::string wide = "\xff\xfe";
  for (const char byte : text) wide += {byte, '\0'};
  return wide;
}

TEST(Stream, IsCutShortWithoutItsEnd) {
  RecordingWriter writer;
  writer.sample({.time = 5});
  EXPECT_EQ(read(writer.pipe()).damage, "");
  writer.note("stream /usr/bin/pack-record");
  writer.records += packed_note(
      block_of(data_note("kallsyms", "1 T a\n2 T") + data_note("kallsyms", padded(" b\n"))));
  EXPECT_THAT(read(writer.pipe()).damage, HasSubstr("did not get to write its end"));
  EXPECT_TRUE(read(writer.pipe()).kallsyms.empty());
  writer.note("end");
  EXPECT_EQ(read(writer.pipe()).damage, "");
  EXPECT_EQ(read(writer.pipe()).kallsyms.view(), "1 T a\n2 T b\n");
}

TEST(Stream, SaysWhichProcessorsCameTooLate) {
  RecordingWriter writer;
  writer.sample({.time = 5});
  EXPECT_TRUE(read(writer.pipe()).unsampled_processors.empty());
  for (const char* text : {"unsampled 1f", "unsampled 2", "unsampled 1f"}) writer.note(text);
  EXPECT_THAT(read(writer.pipe()).unsampled_processors, ElementsAre(2, 31));
}

TEST(Stream, ASampleNeedsItsOwnKey) {
  const std::string key = sample_at(5);
  // All but the last 12 bytes are a match with the key.
  const std::string copy = packed(uint8_t{15}, static_cast<uint16_t>(key.size()),
                                  static_cast<uint8_t>(key.size() - 12 - 19), uint8_t{12 << 4}) +
                           key.substr(key.size() - 12);
  RecordingWriter writer;
  writer.records = packed_note(block_of(key, {kPackedKey, 3})) +
                   packed_note(packed(PackedHeader{kPackedAfterKey, 3}) + copy) +
                   packed_note(packed(PackedHeader{kPackedAfterKey, 3 + kKeyPlaces}) + copy);
  EXPECT_THAT(times_in(read(writer.pipe())), ElementsAre(5, 5));
  EXPECT_EQ(read(writer.pipe()).unreadable_samples, 1);
}

TEST(ConsoleLog, LinesAreFoundAmongAnything) {
  std::string log = "\xff\x80 boot noise pk~ pk~7: ~\r\n";
  for (std::string line : text_of({1, 2, 3}).lines) {
    line.insert(12, "\x1b[0;32m");
    line.insert(9, "\r\n");
    log += "[  1.50] \x1b[1m" + line + "\x1b[0m[  1.51] random: crng init done\r\r\n";
  }
  for (const std::string& form : {log, as_utf16(log), "an older log\n" + as_utf16(log)}) {
    const Recording recording = read(form);
    EXPECT_THAT(times_in(recording), ElementsAre(1, 2, 3));
    EXPECT_EQ(recording.damage, "");
    EXPECT_EQ(recording.text_losses.lines, 0);
  }
}

TEST(ConsoleLog, ACountThatGoesBackIsNoLoss) {
  LineWriter writer;
  writer.add(block_of(sample_at(1)), kSamplePacket);
  writer.counts = {};
  writer.add(block_of(sample_at(2)), kSamplePacket);
  EXPECT_EQ(find_text_recording(join(writer.lines, "\n"))->losses.samples, 0);
}

TEST(ConsoleLog, AnyChangeToALineCostsOnlyItsSample) {
  const Strings whole = text_of({1, 2, 3}).lines;
  for (const size_t line :
       {text_of({1}).lines.size() - kEndLines, text_of({1, 2}).lines.size() - kEndLines - 1}) {
    // The last digit may have bits to spare.
    for (size_t column = 0; column + 2 < whole[line].size(); ++column) {
      Strings lines = whole;
      lines[line][column] = lines[line][column] == '1' ? '2' : '1';
      const Recording recording = read(join(lines, "\n"));
      EXPECT_THAT(times_in(recording), ElementsAre(1, 3)) << lines[line];
      EXPECT_EQ(recording.text_losses.samples, 1);
      EXPECT_EQ(recording.text_losses.lines, 1);
      EXPECT_EQ(recording.text_losses.vital_packets, 0);
    }
  }
}

TEST(ConsoleLog, ASecondCopyMendsALine) {
  Strings lines = text_of({1}).lines;
  lines.push_back(std::exchange(lines[1], "pk~2:AAAA[ 2.0] oops"));
  EXPECT_THAT(times_in(read(join(lines, "\n"))), ElementsAre(1));
  lines.pop_back();
  EXPECT_THAT(error_of([&] { read(join(lines, "\n")); }), HasSubstr("describes no event"));
}

TEST(ConsoleLog, OneThatEndsEarlyIsCutShort) {
  Strings lines = text_of({1, 2}).lines;
  lines.resize(lines.size() - kEndLines - 1);
  EXPECT_THAT(times_in(read(join(lines, "\n"))), ElementsAre(1));
  EXPECT_NE(read(join(lines, "\n")).damage, "");
}

TEST(ConsoleLog, RecordingsAreNotMixed) {
  for (const int number : {1, 2}) {
    Strings lines = text_of({1, 2}).lines;
    Strings later = text_of({8, 9}, static_cast<uint16_t>(number)).lines;
    // With the same number, only what differs tells them apart, and that is its start.
    if (number == 1) {
      LineWriter other;
      other.add(block_of(note_of("stream y") + RecordingWriter().pipe().substr(16)), kVitalPacket);
      for (const uint64_t time : {8U, 9U}) other.add(block_of(sample_at(time)), kSamplePacket);
      later = other.lines;
    }
    const std::string log = join(lines, "\n") + "\n" + join(later, "\n");
    EXPECT_EQ(find_text_recording(log)->earlier, 1);
    EXPECT_THAT(times_in(read(log)), ElementsAre(8, 9));
  }
}

TEST(ConsoleLog, LinesThatAreAllCutOffAreNamed) {
  std::string log;
  for (const std::string& line : text_of({1}).lines) log += line.substr(0, 12) + "\n";
  EXPECT_THAT(error_of([&] { read(log); }), HasSubstr("every one is changed or cut off"));
}

TEST(Mangling, EachWayIsNamed) {
  RecordingWriter writer;
  writer.map(7, {.start = 0x1000, .end = 0x2000}, "/app");
  for (uint64_t time = 1; time < 300; ++time) writer.sample({.time = time});
  for (const std::string& whole : {writer.pipe(), writer.file()}) {
    const std::string crlf = replace_all(whole, "\n", "\r\n");
    std::string utf8;
    for (const char byte : whole)
      utf8 += (byte & 0x80) != 0 ? "\xef\xbf\xbd" : std::string(1, byte);
    EXPECT_THAT(error_of([&] { read(crlf); }), HasSubstr("terminal"));
    EXPECT_THAT(error_of([&] { read("# record\r\n" + crlf); }), HasSubstr("terminal"));
    EXPECT_THAT(error_of([&] { read(as_utf16(crlf)); }), HasSubstr("UTF-16"));
    EXPECT_THAT(error_of([&] { read(utf8); }), HasSubstr("UTF-8"));
    EXPECT_EQ(error_of([&] { read(whole.substr(0, whole.size() - 3)); }), "");
  }
}

TEST(Mangling, ASoundRecordingMayHaveLineEnds) {
  RecordingWriter writer;
  writer.sample({.time = 1, .pid = 0x0a0d});
  EXPECT_THAT(times_in(read(writer.pipe())), ElementsAre(1));
}

}  // namespace
}  // namespace pack
