#include "formats/perfdata/console_log.h"

#include "base/parallel.h"
#include "formats/perfdata/stream_writer.h"
#include "fuzz.h"

// A fuzzer cannot forge checksums. So the input is also cut into packets, each after a byte of
// flags and two of size, and those are written as sound lines, of which the flags drop some.
void pack::fuzz(const Bytes& input) {
  set_jobs(1);
  find_text_recording(input.view());
  LineWriter writer;
  std::string log;
  for (FieldReader fields(input.view()); !fields.rest().empty();) {
    const auto flags = load_le<uint8_t>(fields.bytes(1), 0);
    const std::string block(fields.bytes(load_le<uint16_t>(fields.bytes(2), 0)));
    const size_t first = writer.lines.size();
    writer.add(block, flags & unsigned{kSamplePacket | kVitalPacket});
    for (size_t line = first; line < writer.lines.size(); ++line) {
      if (line - first + 1 != flags >> 4U) log += writer.lines[line] + "\r\n";
    }
  }
  const Recording recording = Recording::read(Bytes(log), "console.log");
  require(recording.text_losses.samples <= writer.counts.samples,
          "no more samples are lost than were written");
  recording.for_each_sample(1, [](size_t, const Sample& sample) {
    require(std::string(sample.stack).size() <= UINT16_MAX, "a sample fits in a record");
  });
}
