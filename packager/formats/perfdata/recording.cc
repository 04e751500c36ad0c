#include "formats/perfdata/recording.h"

#include <linux/perf_event.h>

#include <mutex>

#include "base/log.h"
#include "base/parallel.h"
#include "base/text.h"
#include "formats/archive/decoder.h"
#include "formats/perfdata/mangling.h"
#include "formats/perfdata/record_scanner.h"
#include "formats/perfdata/recorder_notes.h"
#include "formats/perfdata/recorder_protocol.h"

namespace pack::inline formats {
namespace {

// After an exec the chain is that of the new program, which did not make the call.
void join_deferred_chain(const Recording& recording, Sample& sample) {
  const DeferredChains::Chain* chain =
      sample.cookie ? recording.deferred_chains.find(*sample.cookie, sample.tid, sample.time)
                    : nullptr;
  if (chain != nullptr && recording.timeline.address_space(sample.pid, chain->time) ==
                              recording.timeline.address_space(sample.pid, sample.time)) {
    sample.deferred_chain = chain->addresses;
  }
}

std::optional<Sample> sample_in(const Recording& recording, const Record& record) {
  if (record.type == PERF_RECORD_SAMPLE) return recording.events.sample_of(record);
  for (const auto& [kind, event] : {std::pair("stack", recording.stack_event),
                                    std::pair("snapshot", recording.snapshot_event)}) {
    const auto data =
        record.type == NOTE_RECORD && event ? data_of_note(record.body, kind) : std::nullopt;
    if (!data) continue;
    const uint16_t mode =
        event == recording.stack_event ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER;
    return recording.events.sample_of({PERF_RECORD_SAMPLE, mode, *data, record.ordinal}, *event);
  }
  return std::nullopt;
}

Recording read_binary(const Bytes& file, const std::string& name,
                      const std::vector<Bytes>& more_runs, const TextLosses& losses) {
  Recording recording;
  recording.name = name;
  recording.text_losses = losses;
  recording.container = Container::parse(file, name);
  for (const Bytes& run : more_runs) recording.container.runs.push_back(run);
  scan_records(recording);
  if (recording.events.all().empty()) {
    fail("damaged-recording", "{} is cut short or damaged: it describes no event\n  {}", name,
         losses.lines > 0 ? "keep the log from the line that starts with " LINE_MARK "1: on"
                          : "copy or record it again");
  }
  return recording;
}

std::optional<Recording> read_text(const Bytes& log, const std::string& name) {
  const std::optional<TextRecording> text = find_text_recording(log.view());
  if (!text && has_line_marks(log.view())) {
    fail("damaged-recording",
         "{} has lines of `pack-record --text`, but every one is changed or cut off\n  save the "
         "console's output as it came, with lines of at least 80 columns",
         name);
  }
  if (!text) return std::nullopt;
  if (text->earlier > 0) {
    warn("several-recordings",
         "{} has {} recordings, and the last is used\n  for another, cut the log before the next "
         "one's first line, which starts with " LINE_MARK "1:",
         name, text->earlier + 1);
  }
  return read_binary(text->stream, name, {}, text->losses);
}

}  // namespace

Recording Recording::open(const fs::path& path) {
  if (path == "-") return read(read_file("/dev/stdin"), "standard input");
  if (!is_dir(path)) return read(decompress_if_needed(read_file(path), path), path);
  if (!is_file(path / "data")) {
    const fs::path inside = path / "perf.data";
    fail("not-a-recording", "{} is a directory, not a recording\n  give the perf.data itself{}",
         path.native(),
         is_file(inside) ? ": " + inside.native() : "; a build directory goes after --symbols");
  }
  std::vector<Bytes> runs;
  for (const std::string& name : list_directory(path)) {
    if (name.starts_with("data.")) runs.push_back(read_file(path / name));
  }
  return read(read_file(path / "data"), path, runs);
}

Recording Recording::read(const Bytes& file, const std::string& name,
                          const std::vector<Bytes>& more_runs) {
  if (!is_perf_data(file.view())) {
    if (std::optional<Recording> recording = read_text(file, name)) return std::move(*recording);
  }
  Recording recording;
  try {
    recording = read_binary(file, name, more_runs, {});
  } catch (const Error&) {
    refuse_if_mangled(file.view(), name);
    throw;
  }
  if (!recording.damage.empty() || recording.unreadable_samples > 0)
    refuse_if_mangled(file.view(), name);
  return recording;
}

void Recording::for_each_sample(size_t workers,
                                const std::function<void(size_t, const Sample&)>& visit) const {
  RecordStream stream(container.runs);
  std::mutex reading;
  const auto next = [&] {
    const std::lock_guard lock(reading);
    return stream.next();
  };
  parallel_for(workers, [&](size_t worker) {
    while (const auto batch = next()) {
      for (const Record& record : batch->records) {
        std::optional<Sample> sample = sample_in(*this, record);
        if (!sample) continue;
        join_deferred_chain(*this, *sample);
        if (sample->counters.empty()) visit(worker, *sample);
        for (const GroupCounts::Gain& gain : group_counts.gains_of(record.ordinal)) {
          sample->event = gain.event;
          sample->period = gain.period;
          visit(worker, *sample);
        }
      }
      batch->stored.release();
    }
  });
}

std::string module_name_of(std::string_view path) {
  std::string_view name = path.substr(path.rfind('/') + 1);
  if (name.starts_with('[') && name.ends_with(']') && !contains(name, "kernel.kallsyms")) {
    name = name.substr(1, name.size() - 2);
  } else if (const size_t ending = name.rfind(".ko");
             ending != std::string_view::npos &&
             has({"", ".gz", ".xz", ".zst"}, name.substr(ending + 3))) {
    name = name.substr(0, ending);
  } else {
    return "";
  }
  return replace_all(name, "-", "_");
}

}  // namespace pack::inline formats
