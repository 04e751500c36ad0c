#pragma once

#include <linux/perf_event.h>
#include <sys/mman.h>

#include <map>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "formats/perfdata/recorder_protocol.h"
#include "formats/perfdata/recording.h"

namespace pack::inline formats {

constexpr uint64_t kUsualFields = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID |
                                  PERF_SAMPLE_TIME | PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD |
                                  PERF_SAMPLE_CALLCHAIN;

// The bytes of some integers or structs, one after the other.
std::string packed(const auto&... values) {
  std::string bytes;
  (append_le(bytes, values), ...);
  return bytes;
}

inline std::string padded(std::string text) {
  text.resize(align_up(text.size() + 1, 8));
  return text;
}

inline perf_event_attr software_event(uint64_t config = PERF_COUNT_SW_CPU_CLOCK,
                                      uint64_t fields = kUsualFields) {
  perf_event_attr attr{};
  attr.type = PERF_TYPE_SOFTWARE;
  attr.size = sizeof attr;
  attr.config = config;
  attr.sample_period = 250;
  attr.sample_type = fields;
  attr.sample_id_all = 1;
  return attr;
}

struct WrittenSample {
  uint64_t time = 0;
  // Innermost first, each domain after its mark.
  std::vector<uint64_t> chain{PERF_CONTEXT_USER, 0x1000};
  uint64_t period = 1;
  uint32_t pid = 7;
  uint32_t tid = 7;
  uint32_t cpu = 0;
  uint16_t mode = PERF_RECORD_MISC_USER;
  size_t event = 0;
  // The fields that follow the chain.
  std::string rest{};
  // The field of PERF_SAMPLE_READ.
  std::string counters{};
};

// Writes a perf.data as tools/perf/Documentation/perf.data-file-format.txt in the kernel lays it
// out. An event's id is its index plus one.
struct RecordingWriter {
  static std::string record(uint32_t type, uint16_t misc, const std::string& body) {
    return packed(perf_event_header{type, misc, static_cast<uint16_t>(8 + body.size())}) + body;
  }

  // A record of the kernel's that is no sample.
  void add(uint32_t type, uint16_t misc, uint64_t time, const std::string& body, uint32_t tid = 7) {
    records += record(
        type, misc,
        body + field(0, PERF_SAMPLE_TID, tid, tid) + field(0, PERF_SAMPLE_TIME, time) +
            field(0, PERF_SAMPLE_CPU, uint64_t{0}) + field(0, PERF_SAMPLE_IDENTIFIER, uint64_t{1}));
  }

  void exec(uint64_t time, uint32_t pid, const std::string& name) {
    add(PERF_RECORD_COMM, PERF_RECORD_MISC_COMM_EXEC, time, packed(pid, pid) + padded(name));
  }
  void name_thread(uint64_t time, uint32_t pid, uint32_t tid, const std::string& name) {
    add(PERF_RECORD_COMM, 0, time, packed(pid, tid) + padded(name));
  }
  void fork(uint64_t time, uint32_t pid, uint32_t parent) {
    add(PERF_RECORD_FORK, 0, time, packed(pid, parent, pid, parent, time));
  }

  void name_event(uint64_t index, const std::string& name) {
    records += record(kEventUpdateRecord, 0, packed(2UL, index + 1) + padded(name));
  }
  // As pack-record adds them.
  void note(const std::string& text) {
    records += record(NOTE_RECORD, 0, padded(NOTE_MARK + text));
  }
  void map_inode(uint64_t start, uint64_t inode, const std::string& path) {
    add(PERF_RECORD_MMAP2, PERF_RECORD_MISC_USER, 1,
        packed(7, 7, start, 0x1000UL, 0UL, 0UL, inode, 0UL, PROT_EXEC, 0) + padded(path));
  }

  // The file of `mapping` is not used. `build_id` is in bytes.
  void map(uint32_t pid, const Mapping& mapping, const std::string& path,
           const std::string& build_id = "", uint32_t rights = PROT_EXEC) {
    std::string identity = packed(static_cast<uint32_t>(build_id.size())) + build_id;
    identity.resize(24);
    add(PERF_RECORD_MMAP2,
        PERF_RECORD_MISC_USER | (build_id.empty() ? 0 : PERF_RECORD_MISC_MMAP_BUILD_ID),
        mapping.time,
        packed(pid, pid, mapping.start, mapping.end - mapping.start, mapping.file_offset) +
            identity + packed(rights, 0U) + padded(path));
  }
  void map_in_kernel(uint64_t start, uint64_t size, uint64_t offset, const std::string& path) {
    add(PERF_RECORD_MMAP, PERF_RECORD_MISC_KERNEL, 0,
        packed(-1, 0, start, size, offset) + padded(path));
  }

  void sample(const WrittenSample& sample) {
    const size_t event = sample.event;
    std::string body = field(event, PERF_SAMPLE_IDENTIFIER, uint64_t{event + 1}) +
                       field(event, PERF_SAMPLE_IP, sample.chain[1]) +
                       field(event, PERF_SAMPLE_TID, sample.pid, sample.tid) +
                       field(event, PERF_SAMPLE_TIME, sample.time) +
                       field(event, PERF_SAMPLE_CPU, sample.cpu, 0U) +
                       field(event, PERF_SAMPLE_PERIOD, sample.period) + sample.counters +
                       field(event, PERF_SAMPLE_CALLCHAIN, uint64_t{sample.chain.size()});
    for (const uint64_t word : sample.chain) body += field(event, PERF_SAMPLE_CALLCHAIN, word);
    records += record(PERF_RECORD_SAMPLE, sample.mode, body + sample.rest);
  }

  std::string pipe() const {
    std::string bytes = "PERFILE2" + packed(uint64_t{16});
    for (uint64_t i = 0; i < events.size(); ++i) {
      bytes += record(kAttrRecord, 0, packed(events[i], i + 1));
    }
    return bytes + records;
  }

  std::string file(const std::map<unsigned, std::string>& features = {}) const {
    constexpr uint64_t kHeader = 104;
    std::string ids;
    std::string attrs;
    for (uint64_t i = 0; i < events.size(); ++i) {
      attrs += packed(events[i], kHeader + ids.size(), uint64_t{8});
      ids += packed(i + 1);
    }
    const uint64_t data = kHeader + ids.size() + attrs.size();
    uint64_t bits = 0;
    std::string sections;
    std::string contents;
    for (const auto& [bit, content] : features) {
      bits |= uint64_t{1} << bit;
      sections +=
          packed(data + records.size() + 16 * features.size() + contents.size(), content.size());
      contents += content;
    }
    std::string header =
        "PERFILE2" + packed(kHeader, sizeof(perf_event_attr) + 16, kHeader + ids.size(),
                            attrs.size(), data, records.size(), uint64_t{0}, uint64_t{0}, bits);
    header.resize(kHeader);
    return header + ids + attrs + records + sections + contents;
  }

  Recording read() const { return Recording::read(Bytes(file()), "perf.data"); }

  std::vector<perf_event_attr> events{software_event()};
  std::string records{};

 private:
  std::string field(size_t event, uint64_t flag, const auto&... values) const {
    return (events[event].sample_type & flag) != 0 ? packed(values...) : "";
  }
};

// The first line of the error that `work` throws; empty if it throws none.
std::string error_of(const auto& work) {
  try {
    work();
  } catch (const std::exception& error) {
    const std::string message = error.what();
    return message.substr(0, message.find('\n'));
  }
  return "";
}

}  // namespace pack::inline formats
